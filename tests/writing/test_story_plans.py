"""A story's plan: the user's own shots, lines and times, and what the model adds to them."""

from dataclasses import replace

import pytest
from hypothesis import given, strategies
from support.steps import Model

from resident_llm.core.errors import InputError
from resident_llm.core.options import StoryOptions
from resident_llm.prompts.cast import Cast
from resident_llm.prompts.presets import load_guide
from resident_llm.tasks.question import Question
from resident_llm.tasks.story.planning import StoryOrder, planned
from resident_llm.tasks.story.script import Passage, grouped, read_script
from resident_llm.tasks.story.shot_orders import as_shot, order_for_prompt, plain_keyframe
from resident_llm.tasks.story.timing import frames_for, lengths
from resident_llm.tasks.write.instructions import asking_text
from resident_llm.tasks.write.order import Order

CAST = Cast.of("Mara: a tall woman in a red coat\nBolt: a greyhound")


def plan_of(story, asides, generator="wan", denies=(), affirms=(), **options):
    order = StoryOrder(Question(story), load_guide(generator), StoryOptions(**options), CAST)
    order.require_usable()
    return Model([], asides=asides, denies=denies, affirms=affirms).run(planned(order))


@pytest.mark.parametrize(
    "script",
    [
        "Shot 1 (4s): a fox wakes\nShot 2 (2.5 seconds): it runs",
        "0:00-0:04 a fox wakes\n\n0:04–0:06.5 it runs",
        "[0-4s] a fox wakes\r\n[4-6.5s] it runs",
        "1. a fox wakes (4s)\n2) it runs (2.5s)",
        "**SHOT 1**\n4s: a fox wakes\n**SHOT 2**\n2.5s: it runs",
        "镜头一（4秒）：a fox wakes\n镜头2：4-6.5秒，it runs",
        "My list (30 seconds):\n- **Shot 1 (0:00–0:04):** a fox wakes\n🎬 Shot 2A (0:04-0:06.5): it runs\n\nMore?",
        "Shot 1.1 (3-4s): a fox wakes\nShot 1.2\n**Duration:** 2.5 seconds\nit runs",
        "| Shot | Time | Action |\n|---|---|---|\n| 1 | 0-4s | a fox wakes |\n| 2 | 4-6.5s | it runs |",
        "Cast:\n1. a fox\n2. an owl\nShots:\n1. a fox wakes\n(00:00:00 - 00:00:04)\n2. it runs (2.5s)",
        "分镜1：a fox wakes 时长：4秒钟\n分镜2：it runs 时长：2.5秒",
    ],
)
def test_the_users_own_shots_and_times_are_read(script):
    assert [(one.text, one.seconds) for one in read_script(script).passages] == [("a fox wakes", 4), ("it runs", 2.5)]


def test_numbers_in_prose_are_no_times():
    script = read_script("1970s, a diner.\n5 seconds later the door opens.\n3-4 men enter. A clock shows 4:30.")
    assert not script.has_its_own_shots and [one.seconds for one in script.passages] == [0] * 4


def test_an_age_is_no_time_and_a_heading_goes_with_the_shot_below_it():
    assert not read_script("At the bar sits MARA (30s).\nIn comes DEV (40s).").has_its_own_shots
    first, second = read_script("Shot 1: MARA (30s) sits. Shot 2 (3s): Dev waves.").passages
    assert (first.text, first.seconds, second.seconds) == ("MARA (30s) sits.", 0, 3)
    first, second = read_script("Scene 1: a pier\nShot 1: Mara sits.\n\nEXT. ROAD - DAY\nShot 2: Rain.").passages
    assert (first.text, second.text, second.opens_a_scene) == ("a pier\nMara sits.", "EXT. ROAD - DAY\nRain.", True)


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("   DEV\n  Try it. I do not think\n  we have time.\nMara nods.", ["Try it. I do not think we have time."]),
        ("DEV (V.O.)\n(tired)\nTry it.", ["Try it."]),
        ("MARA\nNothing.\n(beat)\nAgain.\nShe nods.", ["Nothing.", "Again."]),
        ('MARA: You call that "fixed"? No.', ["You call that 'fixed'? No."]),
        ("DEV: Try it. (He coughs.)", ["Try it."]),
        ("**FADE IN:**\n\n1  **INT. SHED – DAY**  1\n\n**DEV:** Try it.\n\n**MARA**\nNo.", ["Try it.", "No."]),
    ],
)
def test_a_screenplays_lines_are_whole_and_have_no_directions(script, lines):
    castings = [""] * (1 + ("DEV" in script))  # asked again for Dev, who is not in the cast
    [shot] = plan_of(script, [*castings, "1. speech | Dev\n2. speech | Mara"], shots=1).board.shots
    assert [line.words for line in shot.lines] == lines and not {"*", "1"}.intersection(shot.action)


def test_a_screenplay_keeps_its_lines_whole_and_no_shot_spans_two_scenes():
    script = "INT. BARN - DAY\n\n   MARA\n  (softly)\n Easy. Easy now.\n\nBolt sits.\nCUT TO:\nEXT. YARD - DAY\nRain."
    asides = ["", "1. speech | Mara | says softly | English", "1. | a barn | cut\n2. | a barn | continues"]
    plan = plan_of(script, asides, shots=1, seconds=8)
    first, second = plan.board.shots
    assert first.action == 'inside barn, day\nMara says softly "Easy. Easy now."\nBolt sits.'
    assert (first.lines[0].speaker, first.lines[0].words) == ("Mara", "Easy. Easy now.")
    assert second.is_cut and not second.who and "is 2, not 1" in plan.warnings[0]
    assert "Easy" not in plain_keyframe(plan.board, first)


def test_who_is_there_and_what_has_changed_carry_on():
    story = "Mara waits. She puts on a yellow hat. An empty street. She pats Bolt. She smiles."
    notes = (
        "1. Mara, Bolt | a bus stop | continues | -\n2. Mara | the bus stop | continues | Mara: wearing a yellow hat\n"
        "3. Mara | a street | continues | -\n4. Mara | a park | cut | Mara: older\n5. Mara, Bolt | a park | cut | -"
    )
    board = plan_of(story, ["", notes], denies=("older", "mention", 'is "she" Bolt')).board
    assert [shot.who for shot in board.shots] == [("Mara",), ("Mara",), (), ("Bolt", "Mara"), ("Mara",)]
    assert [shot.is_cut for shot in board.shots] == [True, False, True, True, True]
    looks = [board.cast_in(shot).named("Mara").description for shot in board.shots]
    assert looks[0] == looks[1] == "a tall woman in a red coat"
    assert looks[3] == looks[4] == "a tall woman in a red coat, now wearing a yellow hat"


def test_the_he_who_speaks_is_not_also_taken_for_somebody_else():
    notes = "1. Mara, Bolt | a hut | cut\n2. Mara, Bolt | a hut | continues"
    asides = ["", "1. speech | Bolt | barks | English", notes]
    board = plan_of('Mara pats Bolt. He barks "Woof!"', asides, denies=("mention", 'is "he" Mara'), shots=2).board
    assert board.shots[1].who == ("Bolt",)


def test_a_later_look_is_added_and_new_clothes_replace_the_old():
    looks = ("wearing a robe", "soaking wet", "wearing a suit", "-")
    notes = "\n".join(f"{number}. Mara | home | cut | Mara: {look}" for number, look in enumerate(looks, 1))
    shots = plan_of("Mara dresses. Mara swims. Mara changes. Mara leaves.", ["", notes], shots=4).board.shots
    assert [shot.changes["Mara"] for shot in shots[2:]] == [
        "wearing a robe, soaking wet",
        "soaking wet, wearing a suit",
    ]


def test_an_owner_who_is_not_in_view_is_in_neither_the_shot_nor_its_keyframe():
    asides = ["", "1. Mara | a yard | cut | -\n2. Mara | a porch | cut | -"]
    board = plan_of("Mara leaves. Mara's mother waves.", asides, denies=("Shot: Mara's mother",), shots=2).board
    assert [shot.who for shot in board.shots] == [("Mara",), ()]
    assert "red coat" not in plain_keyframe(board, board.shots[1])


def test_an_action_is_no_change_of_looks():
    asides = ["", "1. Mara | a van | cut | Mara: turning a key"]
    board = plan_of("Mara turns a key. Mara sings.", asides, denies=("a way that somebody looks",), shots=2).board
    assert [(shot.who, shot.changes) for shot in board.shots] == [(("Mara",), {})] * 2


def test_a_continuing_shot_of_h3_is_asked_for_no_opening_and_names_no_picture():
    board = plan_of("Mara sits. Mara stands.", ["", "1. | a pier | cut\n2. | a pier | continues"], shots=2).board
    brief = order_for_prompt(board, 2, Question(""), load_guide("minimax-h3")).brief()
    assert "Opening" not in str([brief.mode.parts, brief.mode.examples]) and "Picture" not in brief.mode.layout
    assert "Action: " in brief.mode.examples[0].answer


def test_the_model_describes_only_newcomers_whom_the_story_names():
    casting = "Mara: a short blonde\nlighthouse keeper: an old man\nking: a fat man\nStyle: Claymation"
    notes = "1. Mara, keeper | a pier | cut\n2. Mara, keeper | a pier | cut"
    board = plan_of("Mara meets the lighthouse keeper. They wave. claymation", [casting, notes], shots=2).board
    assert board.cast == f"{CAST}\nlighthouse keeper / keeper: an old man\nStyle: claymation"
    assert [shot.action for shot in board.shots] == ["Mara meets the lighthouse keeper.", "They wave."]


def test_the_models_description_has_no_moment_of_the_plot_and_a_thing_gets_none():
    casting = "dragon: a green dragon with a broken egg\nhubcap: a metal disc\nCustomer: a bald man with a scar"
    story = "A dragon eyes a customers egg. The dragon hands the customer a hubcap. The customer bows."
    board = plan_of(story, [casting], denies=('"with a broken egg', "a metal disc"), shots=3).board
    assert board.cast == f"{CAST}\ndragon: a green dragon\ncustomer: a bald man with a scar"
    assert board.shots[1].who == ("dragon", "customer")


def test_the_models_description_does_not_name_its_character_again():
    board = plan_of("A boy waves.", ["boy: a boy with a red cap"], shots=1).board
    assert plain_keyframe(board, board.shots[0]) == "A film still. A boy, with a red cap, waves."
    order = order_for_prompt(board, 1, Question(""), board.guide)
    assert "Cast: boy. Use these words" in asking_text(
        "A boy waves.", order.brief(), cast=order.cast.narrowed_to("boy")
    )


def test_a_story_with_no_style_gets_one_for_all_its_shots_until_a_real_picture_comes():
    plan = plan_of("Mara sits. Bolt barks.", ["Style: realistic live action"], shots=2)
    assert "Style, chosen by the model for all shots: Realistic live action" in plan.notes
    blank = Order(Question(""), load_guide("wan"))
    assert [as_shot(blank, plan.board, number).cast.style for number in (1, 2)] == ["Realistic live action"] * 2
    assert not as_shot(replace(blank, first_frame=list), plan.board, 2).cast.style
    assert plan_of("Mara sits.", ["Style: realistic live action"], "booru", shots=1).board.cast == str(CAST)
    assert plan_of("Mara sits.", ["Style: live action"], affirms=("a red coat",), shots=1).board.cast == str(CAST)


def test_a_later_time_is_a_cut_though_the_models_notes_go_on():
    asides = ["", "1. Mara | a yard | cut\n2. Mara | a yard | continues\n3. Mara | a yard | continues"]
    board = plan_of("Mara digs. Mara rests. Next day Mara digs.", asides, affirms=("Next day",), shots=3).board
    assert [shot.is_cut for shot in board.shots] == [True, False, True]


def test_a_shot_is_written_from_the_plans_translation_and_told_whether_anybody_speaks():
    asides = ["", "1. speech | Mara | says | Chinese", '1. Mara sits\n2. Mara says "你好"']
    board = plan_of('Mara 坐下。Mara 说"你好"', asides, "minimax-h3", shots=2).board
    orders = [order_for_prompt(board, number, Question(""), board.guide) for number in (1, 2)]
    silent, speaking = (asking_text(order.question.prompt, order.brief()) for order in orders)
    assert silent.endswith("Speech: none. Nobody says a word.\nIdea: Mara sits")
    assert speaking.endswith('Speech: only what the idea quotes.\nIdea: Mara says "你好"')
    assert orders[1].staging.readings[0].language == "Chinese"
    assert "Speech" not in asking_text("Mara sits", replace(orders[0], guide=load_guide("wan")).brief())


def test_a_short_idea_is_unfolded_with_its_quote_its_lora_and_every_part():
    telling = '1. Mara walks and says "Hello".\n2. Mara says "we are home".\n3. Mara sits and says "We are home!"'
    idea = 'Mara says "We are home!", a kite crashes <lora:film:0.6>'
    board = plan_of(idea, ["", telling, telling], denies=("kite",), shots=3).board
    whole = " ".join(shot.action for shot in board.shots)
    assert whole.count('"We are home!"') == 1 and "Hello" not in whole and "A kite crashes." in whole
    assert all(shot.action.endswith("<lora:film:0.6>") for shot in board.shots)


def test_an_opening_word_is_asked_about_with_its_event_and_never_put_in_alone():
    telling = "1. Bolt sniffs the road.\n2. Bolt runs home."
    board = plan_of("Later, Bolt runs home", ["", telling, telling], denies=("words: Later?",), shots=2).board
    assert [shot.action for shot in board.shots] == ["Bolt sniffs the road.", "Bolt runs home."]


def test_what_the_shots_lose_of_a_chinese_idea_goes_in_in_english():
    telling = "1. Bolt sneaks past a stall.\n2. Bolt runs home."
    asides = ["", "1. Bolt steals a fish\n2. runs home", telling, telling]
    board = plan_of("Bolt 偷了一条鱼，跑回家", asides, denies=("steals",), shots=2).board
    assert [shot.action for shot in board.shots] == ["Bolt sneaks past a stall. Bolt steals a fish.", "Bolt runs home."]


def test_a_line_gets_its_time_and_a_time_of_the_users_stays():
    line = " ".join(["word"] * 20)
    asides = ["", "1. speech | Mara | says | English"]
    plan = plan_of(f'Bolt sits. Mara says "{line}"', list(asides), "ltx-2.3", shots=2, seconds=6)
    assert [shot.seconds for shot in plan.board.shots] == [1.5, 8.5] and "takes 10 seconds, not 6" in plan.warnings[0]
    board = plan_of(f'(2s) Bolt sits.\n(3s) Mara says "{line}"', list(asides), "ltx-2.3").board
    assert [shot.seconds for shot in board.shots] == [2, 3]
    assert board.doubts == ["Shot 2 has 3 seconds, and its lines need 8.5."]


@pytest.mark.parametrize(
    ("story", "said"),
    [(" \n", "blank"), ("a" * 20_001, "over the limit of 20,000"), ("(2s) a fox\n" * 61, "over the limit of 60")],
    ids=["blank", "long", "many"],
)
def test_a_story_past_its_limits_is_refused(story, said):
    with pytest.raises(InputError, match=said):
        plan_of(story, [])


@pytest.mark.parametrize(
    ("generator", "frames"), [("wan", 81), ("ltx-2.3", 129), ("ltx-2.5", 121), ("minimax-h3", 124)]
)
def test_five_seconds_are_the_generators_own_frames(generator, frames):
    guide = load_guide(generator)
    assert frames_for(5, fps=guide.fps, least=guide.least_frames, step=guide.frame_step) == frames


@given(
    strategies.lists(strategies.tuples(strategies.integers(1, 40), strategies.booleans()), min_size=1),
    strategies.integers(1, 12),
)
def test_grouping_keeps_every_sentence_in_order(shapes, count):
    passages = [Passage(f"{at} " + "w " * size, opens_a_scene=opens) for at, (size, opens) in enumerate(shapes)]
    shots = grouped(passages, count)
    scenes = 1 + sum(passage.opens_a_scene for passage in passages[1:])
    assert "\n".join(shot.text for shot in shots) == "\n".join(passage.text for passage in passages)
    assert len(shots) == max(min(count, len(passages)), scenes)


@given(strategies.lists(strategies.integers(0, 40), min_size=1, max_size=8), strategies.integers(80, 200))
def test_the_times_add_up_and_hold_their_lines(tenths, halves):
    speech = [one / 10 for one in tenths]
    seconds = lengths(
        halves / 2, actions=["w " * one for one in tenths], speech=speech, given=[0] * len(speech), longest=15
    )
    assert sum(seconds) == pytest.approx(halves / 2) and all(map(float.__ge__, map(float, seconds), speech))
    assert max(seconds) <= 15 or min(seconds) >= 15


def test_a_screenplays_capitals_and_ages_do_not_reach_a_shot():
    script = "INT. BUS - DAY\nBOLT (3) sniffs MARA, 40s, asleep.\nMARA: Down, BOLT."
    plan = plan_of(script, ["", "1. speech | Mara | says | English"], shots=2)
    assert [shot.english for shot in plan.board.shots] == [
        "inside bus, day. Bolt sniffs Mara asleep.",
        'Mara says "Down, BOLT."',
    ]


def test_the_model_is_asked_again_when_it_has_missed_a_speaker():
    castings = ["Yuki: a young woman", "conductor: a stout man"]
    board = plan_of("A CONDUCTOR wakes YUKI.\nCONDUCTOR: Ticket.\nYUKI: Here.", castings, shots=1).board
    assert board.shots[0].who == ("conductor", "Yuki")


def test_a_he_whom_the_models_notes_miss_is_sought_in_the_shot_before():
    board = plan_of("Bolt runs. He barks.", ["", "1. Bolt | a yard | cut\n2. nobody | a yard | cut"], shots=2).board
    assert board.shots[1].who == ("Bolt",)
