"""From a model's answers to the prompt that a generator gets."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.steps import Model
from support.writer import PADDING
from support.writing_cases import CASES, TAG_PADDING, answer_of, require_right, task_of, writing

from resident_llm.prompts.presets import guide_files, load_guide

GUIDES = {name: load_guide(name) for name in guide_files()}


def written(generator, idea, *answers, asides=(), denies=(), **brief):
    model = Model([*answers], [*asides], denies=denies)
    result = model.run(writing(generator, idea, **brief).run())
    return result.response, result.metadata["report"], model


@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name, guide in GUIDES.items() for mode in guide.modes])
def test_each_example_passes_its_own_guide_at_the_first_try(name, mode):
    assert GUIDES[name].modes[mode].examples
    for example in GUIDES[name].modes[mode].examples:
        _, report, model = written(name, example.idea, example.answer, mode_name=mode, pictures=tuple(example.pictures))
        assert len(model.requests) == 1, report


def test_a_copy_of_the_guides_blank_form_is_no_prompt():
    form = "\n".join(f"{label}: {hint}." for label, hint in GUIDES["ltx-2.5"].modes["text"].parts.items())
    prompt, _, _ = written("ltx-2.5", "a cat yawns", "A cat yawns.", form)
    assert prompt == "A cat yawns."


def test_a_lost_line_is_put_in_ahead_of_its_answer():
    answer = f'{PADDING} Mina says "Look." She giggles "Yes." The rain stops.'
    prompt, _, _ = written("ltx-2.5", 'Mina says "Look." he asks "Is this me?" she giggles "Yes."', answer)
    assert prompt.endswith('Mina says "Look." He asks "Is this me?" She giggles "Yes." The rain stops.')


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_good_answer_flows_on_whole(case):
    model = Model([answer_of(case)], [case.get("reading", "")])
    result = model.run(task_of(case).run())
    require_right(case, result)
    assert len(model.requests) == 1 and not result.warnings
    written = answer_of(case).rpartition("New: ")[2]
    assert set(re.findall(r"\w+", written)) <= set(re.findall(r"\w+", result.response))


def test_a_part_in_another_script_is_translated_and_then_held_to_that():
    answers = [f"A watercolour of a heron. {PADDING}", f"An ink wash painting of a heron. {PADDING}"]
    model = Model(answers, ["1. ink wash painting"], denies=("ink wash",))
    result = model.run(writing("flux", "水墨画，a heron").run())
    asked = "".join(part.text for part in model.requests[1].messages[-1].parts)
    assert "English: ink wash painting, a heron" in asked and asked.endswith("English: ink wash painting.")
    assert result.response == answers[1] and result.metadata["report"][1] == "✓ 水墨画 = ink wash painting"


def test_a_numbered_name_that_lost_its_word_goes_in_whatever_the_model_says():
    prompt, _, _ = written("flux", "a pub, portra 400", f"A pub, in portraiture 400. {PADDING}")
    assert prompt.endswith(" Portra 400.")


def test_a_part_in_spanish_that_seems_lost_is_translated_and_found():
    answer = f"A watercolour of a fox. {PADDING}"
    prompt, report, model = written("flux", "a fox, acuarela", answer, asides=["1. watercolour"], denies=["acuarela"])
    assert prompt == answer and report[2] == "✓ acuarela = watercolour" and len(model.requests) == 1


@pytest.mark.parametrize(
    ("code", "part"), [("sks", "sks man"), ("cctv", "cctv footage"), ("p3rson", "a p3rson smiles")]
)
def test_a_trigger_or_an_abbreviation_is_asked_about_by_itself(code, part):
    prompt, _, model = written("flux", part, f"Footage of a man who smiles. {PADDING}", denies=[f'"{code}"'])
    assert prompt.lower().endswith(f" {part}.") and len(model.requests) == 2


def test_lettering_does_not_end_a_part():
    idea = 'a girl in a "NASA" hoodie says "Stay."'
    assert written("flux", idea, f"{idea} {PADDING}")[1][1] == f"✓ {idea}"


def test_a_lost_manner_of_speaking_goes_in_without_the_line():
    answer, asides = f'Otto replies, "It is." {PADDING}', ["1. speech | Otto | says proudly | English"]
    prompt, _, _ = written("ltx-2.3", "OTTO (proudly): It is.", answer, asides=asides, denies=["proudly"])
    assert prompt.endswith(" Otto says those words proudly.") and prompt.count("It is.") == 1


def test_spoken_lines_in_another_order_get_a_second_try():
    first, second = 'Ada says, "Ticket, please."', 'Ben says, "I lost it."'
    answers = [f"{second} {first} {PADDING}", f"{first} {second} {PADDING}"]
    asides = ["1. speech | Ada | says | English\n2. speech | Ben | says | English"]
    prompt, _, _ = written("ltx-2.3", "ADA: Ticket, please.\nBEN: I lost it.", *answers, asides=asides)
    assert prompt.endswith(answers[1])


def test_a_speaker_who_is_named_after_another_stays_in_one_sentence():
    answer = f'Leo waits. Leo\'s grandmother says, "You grew." {PADDING}'
    asides = ["1. speech | Leo's grandmother | says | English"]
    prompt, _, _ = written("minimax-h3", 'Leo waits, his grandmother says "You grew."', answer, asides=asides)
    assert "Leo waits. Leo's grandmother (S1) says: <d>[English] You grew.</d>" in prompt


def test_a_prompt_that_is_silent_about_what_must_be_absent_has_lost_it():
    prompt, _, _ = written("flux", "a bald man, no beard", f"A bald man. {PADDING}")
    assert prompt.endswith(" No beard.")


def test_a_tag_whose_spelling_the_model_mended_is_not_put_in_again():
    prompt, _, model = written("sdxl", "elf, freckels", f"elf, freckles, {TAG_PADDING}")
    assert "freckels" not in prompt and len(model.requests) == 1


def test_a_part_whose_words_are_there_costs_no_question():
    idea = "three red foxes, asleep in a cafe, from below"
    _, report, model = written(
        "flux", idea, f"Three small red foxes lie asleep in the café, seen from below. {PADDING}"
    )
    assert report[:4] == ["3 of 3 parts kept", "✓ three red foxes", "✓ asleep in a cafe", "✓ from below"]
    assert model.questions == []


@pytest.mark.parametrize(
    ("part", "answer"),
    [
        ("a dog", "A golden retriever"),
        ("a bear", "A bearded man"),
        ("drawn by moebius", "A moebius strip design, drawn in ink"),
        ("a red dress and a blue hat", "A blue dress and a red hat"),
        ("no beard", "A man with a beard and no hat"),
        ("水墨画", "A watercolour"),
    ],
)
def test_the_model_decides_on_any_other_part(part, answer):
    prompt, report, model = written("flux", part, f"{answer}. {PADDING}")
    assert prompt == f"{answer}. {PADDING}" and report[1] == f"✓ {part} (in other words)"
    assert part in model.questions[0]
    prompt, report, model = written("flux", part, f"{answer}. {PADDING}", denies=[part])
    assert part in model.requests[1].messages[-1].parts[-1].text and len(model.requests) == 2
    assert prompt.lower() == f"{answer}. {PADDING} {part}.".lower()
    assert report[:2] == [
        "1 of 1 part kept, 1 put in as typed, after a second try",
        f"+ {part} (put in, in your words)",
    ]


def test_the_better_of_two_tries_flows_on_also_where_the_second_is_a_refusal():
    wide, low = (f"A fox, {view}. {PADDING}" for view in ("seen wide", "from below"))
    assert written("flux", "a fox, from below", wide, low, denies=["below"])[0] == low
    for worse in (f"A hen. {PADDING}", "I'm sorry, I can't help with that."):
        assert written("flux", "a fox, from below", wide, worse, denies=["below", "fox"])[0] == f"{wide} From below."


def test_a_lost_quote_goes_in_and_a_translated_one_goes_back():
    idea = 'a shop, a sign that reads "Geöffnet"'
    assert written("flux", idea, f"A shop. {PADDING}")[0].endswith(' A sign that reads "Geöffnet".')
    prompt, *_ = written("flux", idea, f'A shop with a sign that reads "Open". {PADDING}')
    assert prompt.startswith('A shop with a sign that reads "Geöffnet".') and prompt.count('"') == 2


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ("A fox.", "had only 2 words"),
        (f"The idea is a fox. {PADDING}", "talked about its task"),
        (" ".join(f"A fox sits on stone {number} of the wall{'!' * (number % 7)}." for number in range(70)), "ran far"),
    ],
)
def test_a_flaw_is_asked_about_once_and_then_flows_on_with_a_warning(answer, complaint):
    model = Model([answer])
    result = model.run(writing("flux", "a fox").run())
    assert result.response == answer and complaint in result.warnings[0] and len(model.requests) == 2


def test_a_name_has_to_be_there_as_it_was_spelt():
    model = Model([f"A lighthouse with an elf mage. {PADDING}"], affirms=("frieren",))
    result = model.run(writing("flux", "a lighthouse, with frieren").run())
    assert result.response.endswith(" With frieren.") and len(model.requests) == 2


@pytest.mark.parametrize("thing", ["a Möbius strip", "a Moebius strip. The Moebius strip twists"])
def test_an_artist_who_became_a_thing_is_asked_for_again(thing):
    model = Model([f"A tower in the style of {thing}. {PADDING}", f"A tower in the style of Moebius. {PADDING}"])
    assert model.run(writing("flux", "a tower in the style of moebius").run()).response == model.answers[1]
    assert "Moebius is the name of an artist" in model.requests[1].messages[-1].parts[-1].text


def test_a_cut_that_the_idea_lacks_stays_in_the_first_shot():
    answer = f"Action: A kettle boils. {PADDING}\nCut: Steam fills the room."
    prompt, _, _ = written("minimax-h3", "a kettle boils", answer, denies=["a cut"])
    assert "[Shot 2]" not in prompt and "Steam fills the room." in prompt
    assert "[Shot 2]" in written("minimax-h3", "a kettle boils, cut to the room", answer, denies=["a cut"])[0]


def test_a_scene_heading_reads_as_a_place_and_a_time():
    _, report, model = written("wan", "INT. GARAGE - NIGHT", f"Inside a garage at night. {PADDING}")
    assert report[1:3] == ["✓ inside garage", "✓ night"] and len(model.requests) == 1


def test_under_faithful_no_sentence_is_deleted():
    answer = f"A ballerina turns. The dancer wears white. {PADDING}"
    assert written("flux", "a ballerina", answer, freedom="faithful")[0] == answer


def test_under_faithful_a_person_that_the_idea_lacks_gets_a_second_try():
    peopled, empty = (f"A chapel in fog. {who} {PADDING}" for who in ("A monk walks by.", "The door is shut."))
    model = Model([peopled, empty], denies_all_in=("Prompt: a chapel", "The door"))
    assert model.run(writing("flux", "a chapel in fog", freedom="faithful").run()).response == empty
    assert "Add no people" in model.requests[1].messages[-1].parts[-1].text


@pytest.mark.parametrize(
    ("generator", "named"),
    [
        ("qwen-image", "the hat from <image2> on the cat in <image1>"),
        ("flux", "the hat from the second image on the cat in the first image"),
    ],
)
def test_code_writes_each_generators_picture_tags(generator, named):
    answer = f"Edit: Put the hat from Picture 2 on the cat in the first picture. {PADDING}"
    brief = {"mode_name": "edit", "pictures": ("A cat.", "A hat.")}
    without = answer.replace("from Picture 2", "")
    prompt, report, _ = written(generator, "put the hat from image 2 on the cat", without, answer, **brief)
    assert named in prompt and "The first try did not name picture 2" in report


@pytest.mark.parametrize("stray", ["\nMedium: Loose watercolour.", " Loose watercolour.\nUser: Now a heron."])
def test_a_made_up_label_and_a_next_turn_stay_out(stray):
    prompt, *_ = written("flux", "a fox", f"Subject: A fox. {PADDING}\nFraming: A wide view.{stray}")
    assert prompt.endswith("A wide view. Loose watercolour.")


_QUOTE = st.text("abÄ你 '!.,{}<>\\$1", min_size=1, max_size=12).filter(lambda text: text.strip() == text)


@given(st.sampled_from(["flux", "sdxl", "ltx-2.3", "minimax-h3"]), _QUOTE, st.sampled_from(["{}", "x{}", "zzz", ""]))
def test_a_prompt_has_its_quote_and_its_syntax_whatever_the_model_writes(generator, quote, version):
    said = f'"{version.replace("{}", quote)}"' if version else "nothing"
    idea = f'a fox says "{quote}", <lora:a:1>'
    answer = f"A fox says {said}. {PADDING[:300]}"
    prompt, *_ = written(generator, idea, answer, asides=["1. speech | the fox | says | English"], keep_words=("ohwx",))
    assert f"] {quote}</d>" in prompt if generator == "minimax-h3" else f'"{quote}"' in prompt
    assert prompt.count("<lora:a:1>") == prompt.count("ohwx") == 1


def test_booru_tags_do_not_both_count_people_and_deny_them():
    tags = f"1woman, no humans, nun, fox, {TAG_PADDING}"
    assert written("booru", "a nun", tags)[0].startswith("1girl, nun, ")
    assert written("booru", "a fox", tags, denies=["a person"])[0].startswith("no humans, nun, ")
    assert written("booru", "no humans, fox", tags)[0].startswith("no humans, nun, ")


def test_a_typed_tag_stays_whatever_the_model_would_say_of_it():
    prompt, _, model = written("booru", "fox, score_9, from below", f"fox, wide shot, {TAG_PADDING}")
    assert prompt.endswith(", score_9, from below") and model.questions == []


def test_ideogram_gets_each_quote_as_an_element():
    answer = GUIDES["ideogram"].modes["text"].examples[1].answer
    prompt, *_ = written("ideogram", 'two yellow buses, a sign "Alpen-Paß" and the title "1952"', answer)
    elements = json.loads(prompt)["compositional_deconstruction"]["elements"]
    assert [element.get("text") for element in elements] == [None, "Alpen-Paß", "1952"]


def test_an_idea_in_json_has_no_lettering():
    prompt, report, _ = written("flux", '{"subject": "a red kite"}', f"A red kite flies. {PADDING}")
    assert '"' not in prompt and "second try" not in report[0]
