"""Ideas for the writing benchmarks. The guides are tuned on the first of each pair of lists, never on the second."""

from typing import NamedTuple


class Idea(NamedTuple):
    text: str
    claims: tuple[str, ...]  # what a judge must find in the prompt. These are model-labelled
    exact: tuple[str, ...] = ()  # what must come out as it was typed. ohwx is given as keep_words


TUNING_STILLS = [
    Idea("three foxes asleep in a library", ("There are three foxes.", "It is in a library.")),
    Idea("ein Leuchtturm im Sturm", ("There is a lighthouse.", "There is a storm.")),
    Idea(
        "ohwx woman in a garden, (red scarf:1.3) <lora:film:0.8>",
        ("A woman is in a garden.",),
        ("ohwx", "(red scarf:1.3)", "<lora:film:0.8>"),
    ),
    Idea('a pink neon sign that says "OPEN LATE"', ("There is a pink neon sign.",), ("OPEN LATE",)),
    Idea('un chat noir devant une affiche "Bonne Nuit"', ("There is a black cat.",), ("Bonne Nuit",)),
    Idea("robot", ("There is a robot.",)),
]
HELD_OUT_STILLS = [
    Idea("four knights resting under an oak tree", ("There are four knights.", "There is an oak tree.")),
    Idea("ein roter Apfel auf einem Tisch", ("There is a red apple.", "There is a table.")),
    Idea(
        "ohwx man playing a guitar, (long hair:1.2) <lora:grain_v2:0.6>",
        ("A man plays a guitar.",),
        ("ohwx", "(long hair:1.2)", "<lora:grain_v2:0.6>"),
    ),
    Idea(
        'a blue birthday cake with the words "HELLO MIA, 7 today"', ("There is a blue cake.",), ("HELLO MIA, 7 today",)
    ),
    Idea('una tienda con un letrero que dice "Flores Ana"', ("There is a shop.",), ("Flores Ana",)),
    Idea("glass teapot, jasmine flowers, macro", ("There is a glass teapot.", "There are flowers.")),
]
TUNING_CLIPS = [
    Idea("three foxes run through a library", ("There are three foxes.", "It is in a library.")),
    Idea('a chef tastes the soup and says "Needs more salt!"', ("A chef tastes soup.",), ("Needs more salt!",)),
    Idea('eine Frau öffnet die Tür und sagt "Guten Morgen"', ("A woman opens a door.",), ("Guten Morgen",)),
    Idea(
        'a boy asks "Are we there yet?" and his mother answers "Almost."',
        ("A boy talks to his mother.",),
        ("Are we there yet?", "Almost."),
    ),
    Idea('a red train passes a sign that reads "NORTH"', ("There is a red train.",), ("NORTH",)),
    Idea("ohwx man surfing, <lora:film:0.8>", ("A man is surfing.",), ("ohwx", "<lora:film:0.8>")),
]
HELD_OUT_CLIPS = [
    Idea("two white horses gallop along a beach", ("There are two white horses.", "It is on a beach.")),
    Idea(
        'an astronaut looks out of a window and whispers "It\'s so small from here."',
        ("An astronaut looks out of a window.",),
        ("It's so small from here.",),
    ),
    Idea(
        "un homme lève son verre et dit « À la vôtre, mes amis »", ("A man raises a glass.",), ("À la vôtre, mes amis",)
    ),
    Idea(
        'a detective says "Where were you?" and a woman in a green coat replies "At home, alone."',
        ("There is a detective.", "A woman wears a green coat."),
        ("Where were you?", "At home, alone."),
    ),
    Idea('rain falls on a shop with a sign that reads "CLOSED"', ("It is raining.", "There is a shop."), ("CLOSED",)),
    Idea("un perro corriendo en un parque, <lora:grain_v2:0.6>", ("A dog runs in a park.",), ("<lora:grain_v2:0.6>",)),
]
