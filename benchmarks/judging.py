"""What further criteria cost LLM Judge, on SmolVLM-500M."""

import json
import statistics

from speed import with_the_fast_engine
from support import assets
from support.comfy import Comfy

CRITERIA = ["a cat", "a red scarf", "soft daylight", "a wooden table", "no lettering"]
IMAGES, TARGET = 8, 1.5


def judge(bench):
    comfy = Comfy(bench.scratch / "judging", environment=with_the_fast_engine())
    for path in assets.judge_gguf().parent.iterdir():
        (comfy.models / "LLM" / path.name).symlink_to(path)
    with comfy:
        for engine, model in (("Transformers", assets.JUDGE), ("llama.cpp", f"local:{assets.judge_gguf().name}")):
            _seconds(bench, comfy, model, CRITERIA, 1)
            pairs = [
                [_seconds(bench, comfy, model, lines, IMAGES) for lines in (CRITERIA[:1], CRITERIA)]
                for _ in range(bench.runs)
            ]
            one, five = map(statistics.median, zip(*pairs, strict=True))
            figures = f"{one:.2f} s", f"{five:.2f} s", f"{five / one:.2f}× the time", f"{TARGET}× at most"
            yield (
                f"Five criteria on {IMAGES} images, {engine}",
                "One criterion",
                *figures,
                "yes" if five / one <= TARGET else "no",
            )
            comfy.unload()


def _seconds(bench, comfy, model, criteria, count):
    """New images each time, so that no cache helps."""
    shade = next(bench.fresh) % 256 / 255
    images = comfy.node(
        "ProbeImages", entries=json.dumps([[512, 512, [[at / count, shade, 0.5] for at in range(count)]]])
    )
    node = comfy.node("ResidentLLMJudge", images=["images", 0], criteria="\n".join(criteria), model=model)
    run = comfy.finish(comfy.queue({"images": images, "judge": node}), pause=0.5)
    return (run.messages["execution_success"]["timestamp"] - run.messages["execution_start"]["timestamp"]) / 1000


PARTS = {"judge": judge}
