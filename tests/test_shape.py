"""What the architecture promises to whoever changes the pack."""

import ast
import subprocess
import sys

from support import ROOT, assets
from support.comfy import Comfy
from support.mirror import copy_of_the_pack

from resident_llm.backends.registry import ENGINES


def test_no_engines_name_is_tested_outside_the_backends():
    def names_an_engine(node):
        return any(isinstance(part, ast.Constant) and part.value in ENGINES for part in ast.walk(node))

    sources = [path.relative_to(ROOT) for path in ROOT.rglob("*.py")]
    outside = [path for path in sources if path.parts[0] not in ("backends", "local_apple.py", "tests", "benchmarks")]
    assert len(outside) > 50
    assert [
        f"{path}:{node.lineno}"
        for path in outside
        for node in ast.walk(ast.parse((ROOT / path).read_text("utf-8")))
        if isinstance(node, ast.Compare | ast.MatchValue) and names_an_engine(node)
    ] == []


def test_one_line_gives_a_sampling_option_its_widget_its_flag_and_its_check(tmp_path):
    pack, _ = copy_of_the_pack(tmp_path / "pack")
    declaration = 'typical_p: float = option(1.0, "Tip.", between=(0, 1), ability="typical_p", is_later=True)'
    source, end = (pack / "core" / "options.py").read_text("utf-8"), "\n    def __post_init__"
    (pack / "core" / "options.py").write_text(source.replace(end, f"    {declaration}\n{end}", 1), "utf-8")

    def run(value):
        model = assets.gguf_folder() / "smollm2-Q8_0.gguf"
        words = [sys.executable, pack, "run", "?", "--model", model, "--typical-p", value, "--max-new-tokens", "1"]
        return subprocess.run(words, capture_output=True, text=True)

    assert run("1").returncode == 0
    assert "typical_p must be between 0 and 1" in run("2").stderr
    assert "does not take typical_p" in run("0.5").stderr
    with Comfy(tmp_path / "base", pack=pack) as comfy:
        _, details = comfy.nodes["ResidentLLMSampling"]["input"]["optional"]["typical_p"]
    assert (details["default"], details["max"], details["tooltip"]) == (1, 1, "Tip.")
