"""The presets on SmolLM2-1.7B, with mechanical checks. They are tuned on the first ten ideas, never on the rest."""

import json
import os
import re

from speed import with_the_fast_engine
from support import assets

from resident_llm.core.errors import LLMError
from resident_llm.core.options import Sampling
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.models.recommended import RECOMMENDABLE
from resident_llm.pipeline import Pipeline
from resident_llm.prompts.presets import load_preset
from resident_llm.tasks.generate import Question, ask

# An idea; a pattern for its subject in English; and what must survive exactly, where ohwx is in keep_words.
TUNING = [
    ("a fox asleep in a library", "fox", []),
    ("ein Leuchtturm im Sturm", "lighthouse", []),
    (
        "ohwx woman in a garden, (red scarf:1.3) <lora:film:0.8>",
        "garden",
        ["ohwx", "(red scarf:1.3)", "<lora:film:0.8>"],
    ),
    ("un chat noir sur un piano", "cat", []),
    ('a neon sign that says "OPEN LATE"', "neon|sign", []),
    ("robot", "robot", []),
    ("una casa blanca junto al mar", "house|home|cottage|villa", []),
    ("two children flying a kite on a hill, embedding:softlight", "kite", ["embedding:softlight"]),
    ("a bowl of ramen, steam, top view", "ramen|noodle", []),
    ("an astronaut riding a horse across a frozen lake at night", "astronaut", []),
]
HELD_OUT = [
    ("a knight resting under an oak tree", "knight", []),
    ("ein roter Apfel auf einem Tisch", "apple", []),
    (
        "ohwx man playing guitar, (long hair:1.2) <lora:grain_v2:0.6>",
        "guitar",
        ["ohwx", "(long hair:1.2)", "<lora:grain_v2:0.6>"],
    ),
    ("un cheval blanc dans une forêt", "horse", []),
    ('a birthday cake with the words "HELLO MIA"', "cake", []),
    ("dragon", "dragon", []),
    ("un perro corriendo en la playa", "dog", []),
    ("a market in the rain, ((umbrellas)), embedding:moody", "market", ["((umbrellas))", "embedding:moody"]),
    ("glass teapot, jasmine flowers, macro", "teapot", []),
    ("a submarine passing a whale in deep blue water", "submarine", []),
]
_PROSE, _TAGS, _SHORT = (35, 200), (8, 70), (10, 90)
WORDS = {
    **dict.fromkeys(("prompt-sdxl", "prompt-booru", "tags", "negative"), _TAGS),
    **dict.fromkeys(("prompt-flux", "prompt-qwen-image", "prompt-z-image", "prompt-wan", "prompt-ltx"), _PROSE),
    **dict.fromkeys(("prompt-image-to-video", "prompt-edit"), _SHORT),
    **dict.fromkeys(("prompt-ideogram", "prompt-minimax-h3"), (25, 250)),
    "translate": (1, 25),
}
_FOREIGN = (
    r"\b(ein|eine[mnr]?|der|und|mit|auf|im|une?|dans|sur|avec|les?|una|junto|con|el|los|perro|playa|apfel|cheval)\b"
)
_CHATTER = r"^(sure|here|certainly|okay|idea|text|this:|prompt|translation|the (prompt|translation|idea))\b"
_H3 = r"integrated_multimodal_description: \[Shot 1\] .+\n\noverall_soundscape: .+\n\nnon_diegetic_music: .+"


def _runs_of(words, text):
    found = re.findall(r"\w+", text.lower())
    return {tuple(found[at : at + words]) for at in range(len(found) - words + 1)}


def _is_well_formed(name, preset, text):
    if name == "prompt-ideogram":
        boxes = [element["bbox"] for element in json.loads(text)["compositional_deconstruction"]["elements"]]
        return all(0 <= top < bottom <= 1000 and 0 <= left < right <= 1000 for top, left, bottom, right in boxes)
    if name == "prompt-minimax-h3":
        return re.fullmatch(_H3, text)
    is_balanced = text.count("(") == text.count(")") and text.count('"') % 2 == 0 and not re.search(r"[\n*#{]", text)
    return is_balanced and (preset.output != "tags" or (text.count(",") >= 5 and ". " not in text))


def faults(name, preset, result, subject, exact):
    text, (least, most) = result.response, WORDS[name]
    passes = {
        "length": least <= len(text.split()) <= most and result.metadata["finish_reason"] == "stop",
        "language": not re.search(_FOREIGN, text, re.IGNORECASE),
        "echo": not _runs_of(6, text) & _runs_of(6, preset.instruction),
        "preamble": not re.match(_CHATTER, text, re.IGNORECASE),
        "syntax": _is_well_formed(name, preset, text),
        "subject": bool(re.search(subject, text, re.IGNORECASE)) != (name == "negative"),
        "protected": preset.syntax != "keep" or all(piece in text for piece in exact),
    }
    return [check for check, passed in passes.items() if not passed]


def measure(ideas, names=WORDS):
    """Yields each run's preset, faults and answer. One at a time, so that the examples are read once."""
    os.environ |= with_the_fast_engine()
    pipeline, job = Pipeline(), Job(str(assets.large_gguf()))
    left_open = tuple(name for name in RECOMMENDABLE if name != "temperature")  # so that every model is run at 0.6
    try:
        for name in names:
            preset = load_preset(name)
            for seed, (idea, subject, exact) in enumerate(ideas):
                kept = ("ohwx",) if "ohwx" in exact else ()
                question = Question(
                    idea, Sampling(seed=seed), preset=preset, left_to_the_model=left_open, keep_words=kept
                )
                try:
                    [(result, _)] = ask(pipeline, job, [question], Watcher())
                    yield name, faults(name, preset, result, subject, exact), result.response
                except LLMError as error:
                    yield name, ["error"], str(error)
    finally:
        pipeline.manager.unload()


def presets(bench):
    ideas = TUNING if os.environ.get("TUNING") else HELD_OUT
    runs = []
    for name, failed, answer in measure(ideas):
        print(f"<!-- {name} {failed or ''}: {answer!r} -->", flush=True)
        runs.append(failed)
    passed, lost = sum(not failed for failed in runs), sum("protected" in failed for failed in runs)
    yield (
        f"{len(WORDS)} presets on {len(ideas)} ideas",
        "",
        "",
        f"{passed} of {len(runs)} pass",
        f"protected text lost in {lost}",
        "90%, and none lost",
        "yes" if passed >= 0.9 * len(runs) and not lost else "no",
    )


PARTS = {"presets": presets}
