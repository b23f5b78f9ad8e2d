"""Reading answers' probabilities from a model's next tokens, however it spells and splits them."""

import pytest

from resident_llm.backends.chat.answers import weigh


def weighed(answers, model, can_continue=True):
    """`model` gives the next tokens after each written text. After any other, it ends its reply."""
    looks = []

    def next_tokens(written):
        looks.append(written)
        if written and not can_continue:
            return None
        tokens = model.get(written, {"<end>": 1.0})
        return {token if isinstance(token, bytes) else token.encode(): chance for token, chance in tokens.items()}

    weights = weigh(answers, next_tokens)
    return [round(weight, 4) for weight in (*weights.found, weights.undecided)], looks


def test_spaces_and_case_add_up_and_other_words_do_not():
    model = {"": {"Yes": 0.3, " yes": 0.2, " YES": 0.05, "Yes,": 0.05, " No": 0.1, "Not": 0.1, "Yesterday": 0.2}}
    assert weighed(["Yes", "No"], model) == ([0.6, 0.1, 0], [""])


def test_an_answer_of_several_tokens_is_their_product_by_every_split():
    model = {
        "": {"New": 0.5, "N": 0.1, "Paris": 0.4},
        "New": {" York": 0.6, " Delhi": 0.2, " Jersey": 0.2},
        "N": {"ew York": 0.5, "ice": 0.5},
    }
    assert weighed(["new york", "New  Delhi", "Paris"], model)[0] == [0.35, 0.1, 0.4, 0]


def test_an_answer_that_begins_another_keeps_only_what_stops_there():
    model = {"": {"cat": 0.9}, "cat": {" t": 0.5, ".": 0.5}, "cat t": {"oy": 0.8, "ree": 0.2}}
    assert weighed(["cat", "cat toy"], model)[0] == [0.54, 0.36, 0]


def test_markup_and_line_breaks_before_the_answer_are_looked_past():
    model = {"": {"**": 0.6, "\n": 0.4}, "**": {"No": 1.0}, "\n": {'"Yes': 0.5}}
    assert weighed(["Yes", "No"], model)[0] == [0.2, 0.6, 0]


def test_an_answers_own_full_stop_need_not_be_written():
    assert weighed(["photo.", '"drawing"'], {"": {"photo": 0.9, "drawing": 0.1}})[0] == [0.9, 0.1, 0]


def test_case_counts_where_nothing_else_tells_answers_apart():
    assert weighed(["Apple", "apple", "*"], {"": {" Apple": 0.5, "apple": 0.3, "*": 0.2}})[0] == [0.5, 0.3, 0.2, 0]


def test_half_a_letter_counts_if_only_one_answer_has_it():
    cat, dog = "猫".encode(), "犬".encode()
    assert weighed(["猫", "犬"], {"": {cat[:2]: 0.5, "犬です": 0.3, dog[:1]: 0.1}})[0] == [0.5, 0.3, 0.1]


@pytest.mark.parametrize(
    ("answers", "expected"), [(["photograph", "drawing"], [0.7, 0.2, 0]), (["photograph", "photocopy"], [0, 0, 0.7])]
)
def test_an_engine_that_cannot_go_on_is_read_by_its_first_token(answers, expected):
    assert weighed(answers, {"": {"photo": 0.7, "draw": 0.2, "**": 0.1}}, can_continue=False)[0] == expected


def test_unlikely_starts_are_not_followed_and_a_hopeless_search_ends():
    assert weighed(["Yes", "No"], {"": {"Yes": 0.99, "Y": 0.001, " ": 0.001}})[1] == [""]
    assert weigh(["Yes", "No"], lambda written: {b" ": 0.5, b"\n": 0.5}).found == (0, 0)
