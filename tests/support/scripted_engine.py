"""An engine that does as its prompt says, for tests of what lies above the engines."""

import dataclasses
import io
import itertools
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image as Pillow

from resident_llm.backends.chat import responder
from resident_llm.backends.chat.template import ChatTemplate
from resident_llm.backends.engine import ChatEngine, Fragment, Support
from resident_llm.core.events import Delta
from resident_llm.core.values import Image


def probe():
    return Support("scripted", architectures=["llama", "qwen3_5", "qwen2_5_vl", "gemma4"])


class Scripted(ChatEngine):
    def __init__(self, spec):
        self.folder = Path(spec.path)
        self.template = ChatTemplate.from_folder(self.folder)
        if (self.folder / "hang-on-load").exists():
            time.sleep(600)

    def count(self, prompt):
        return len(prompt.text.split()) + sum(part.width * part.height // 400 for part in prompt.media)

    def complete(self, completion):
        completion.usage.input_tokens = self.count(completion.prompt)
        orders = re.findall(r"script:(\{.*?\})!", completion.prompt.text)
        script = json.loads(orders[-1].replace("\u200b", "")) if orders else {}
        self._misbehave(script.get("fault"))
        if completion.room.rows > script.get("most_rows", 99) or completion.tokens > script.get("most_tokens", 10**9):
            self._misbehave("memory")
        later_pass = completion.prompt.written and "then" in script
        pieces = script.get("then" if later_pass else "say") or self._describe(completion)
        if completion.sampling.frequency_penalty < script.get("loops_below", 0):
            pieces = itertools.chain(pieces, itertools.cycle([" It", " is", " red."]))
        if "at_first" in script and completion.sampling.seed < 1000:  # a further try has a far higher seed
            pieces = script["at_first"]
        if option := script.get("tells"):
            pieces = [str(getattr(completion.sampling, option))]
        if label := script.get("label"):
            pieces = [f"<{label} ", *pieces, f"seed{completion.sampling.seed}>"]
        for count, text in enumerate(pieces, 1):
            completion.abort.check()
            time.sleep(script.get("pause", 0))
            yield Fragment(text, count)
            if count == completion.sampling.max_new_tokens:
                completion.usage.finish_reason = "length"
                return

    def _describe(self, completion):
        images = [Pillow.open(io.BytesIO(part.png)) for part in completion.prompt.media if isinstance(part, Image)]
        if "Locate every" in completion.prompt.text:
            return [self._red_box(*images, completion.prompt.text)]
        return ["#{:02x}{:02x}{:02x} ".format(*image.getpixel((0, 0))) for image in images] or [completion.prompt.text]

    def _red_box(self, image, prompt):
        """In whichever form is asked for, which its label repeats."""
        scale, key, order = re.search(r'coordinates (.*): \[\{"(\w+)": \[(.*?)\]', prompt).groups()
        if not (edges := image.getchannel("G").point(lambda green: green < 128).getbbox()):
            return "[]"
        if "pixels" not in scale:
            edges = [round(1000 * edge / side) for edge, side in zip(edges, image.size * 2, strict=True)]
        edges = [edges[at] for at in ((1, 0, 3, 2) if order.startswith("y") else range(4))]
        return json.dumps([{key: edges, "label": f"{order} {scale}"}] * 2)

    def _misbehave(self, fault):
        if fault == "abort":
            print("ValueError: the first cause", *["shutting down"] * 30, sep="\n", file=sys.stderr)
            print("GGML_ASSERT(the reason) failed", file=sys.stderr, flush=True)
            os.abort()
        if fault == "newer":  # as if the pack had been updated since its parent started
            responder.Delta = dataclasses.make_dataclass("Delta", [("novelty", int, 1)], bases=(Delta,), frozen=True)
        if fault == "spin":  # with a child of its own, and holding the interpreter's lock as native code may
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            print("stuck in a kernel", file=sys.stderr, flush=True)
            (self.folder / "spinning").touch()
            re.match(r"(a+)+$", "a" * 64 + "!")
        if fault == "memory" or (fault == "memory once" and not (self.folder / "ran-out").exists()):
            (self.folder / "ran-out").touch()
            raise MemoryError("tried to allocate 2 GiB")


load = Scripted
