"""What ten times the images cost LLM Caption Folder itself, with an engine that takes no time."""

import os
import statistics

from peak import in_a_new_process
from PIL import Image as Pillow
from support import assets, samples

_CAPTION = """
import contextlib, pytest
from support.scripted import use_scripted_engine
from resident_llm import cli
use_scripted_engine(pytest.MonkeyPatch())
start = time.perf_counter()
with open(sys.argv[3], "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
    assert cli.main(["caption", sys.argv[1], "--model", sys.argv[2]]) == 0
print(time.perf_counter() - start)
"""


def dataset(bench):
    model = samples.write_files(bench.scratch / "scripted", samples.model_files(vision_config={}))
    Pillow.open(assets.CAT).resize((256, 256)).save(photo := bench.scratch / "photo.jpg")

    def measured(count, run):
        (folder := bench.scratch / f"dataset-{count}-{run}").mkdir()
        for number in range(count):
            os.link(photo, folder / f"{number}.jpg")
        [seconds], peak = in_a_new_process(_CAPTION, folder, model, os.devnull)
        assert len(list(folder.glob("*.txt"))) == count
        return seconds, peak / 1e6

    small, large = (
        list(map(statistics.median, zip(*(measured(count, run) for run in range(bench.runs)), strict=True)))
        for count in (500, 5000)
    )
    time, memory = large[0] / small[0], large[1] / small[1]
    yield (
        "Captioning 5,000 images, scripted engine",
        "500 images",
        *(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)),
        f"{time:.1f}× the time, {memory:.2f}× the memory",
        "11× and 1.2× at most",
        "yes" if time <= 11 and memory <= 1.2 else "no",
    )


PARTS = {"dataset": dataset}
