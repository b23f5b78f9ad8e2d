"""What the Registry would publish, and the names that saved workflows and scripts rely on."""

import os
import re
import sys

from support import ROOT, assets
from support.package import FROZEN, our_nodes, published

from resident_llm.cli import build_parser
from resident_llm.core.options import ModelOptions, Sampling
from resident_llm.core.settings import Settings, read_toml
from resident_llm.metadata import KEYS

PROJECT = read_toml(ROOT / "pyproject.toml").unwrap()


def node_contract(info):
    inputs = {
        name: info["input"][group][name]
        for group in ("required", "optional")
        for name in info["input_order"].get(group, ())
    }
    return {
        "inputs": [f"{name}: {kind}" for name, (kind, _) in inputs.items()],
        "outputs": [f"{name}: {kind}" for name, kind in zip(info["output_name"], info["output"], strict=True)],
        "options": {name: details["options"] for name, (_, details) in inputs.items() if "options" in details},
    }


def command_lines(parser, words="resident-llm"):
    yield words
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, command in action.choices.items():
                yield from command_lines(command, f"{words} {name}")
        else:
            yield from (f"{words} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))


def test_nodes_only_ever_gain_at_the_end(comfy):
    for name, frozen in FROZEN["nodes"].items():
        now = node_contract(comfy.nodes[name])
        assert now["outputs"][: len(frozen["outputs"])] == frozen["outputs"]
        # Widgets are stored by position among widgets, and sockets by position among sockets.
        for is_widget in (True, False):
            before, after = (
                [
                    entry
                    for entry in side["inputs"]
                    if bool(re.search("STRING|INT|FLOAT|BOOLEAN|COMBO", entry)) == is_widget
                ]
                for side in (frozen, now)
            )
            assert after[: len(before)] == before
        required = comfy.nodes[name]["input"].get("required", {})
        assert set(required) <= {entry.partition(":")[0] for entry in frozen["inputs"]}
        assert all(set(values) <= set(now["options"][widget]) for widget, values in frozen["options"].items())


def test_flags_metadata_keys_and_settings_stay():
    assert set(FROZEN["commands"]) <= set(command_lines(build_parser()))
    assert set(FROZEN["metadata"]) <= set(KEYS) and set(FROZEN["settings"]) <= set(vars(Settings()))


def test_every_input_has_a_tooltip_and_every_node_a_help_page(comfy):
    assert our_nodes(comfy).keys() == FROZEN["nodes"].keys()
    for name, info in our_nodes(comfy).items():
        assert all(
            details["tooltip"]
            for group in ("required", "optional")
            for _, details in info["input"].get(group, {}).values()
        )
        assert (ROOT / "web" / "docs" / f"{name}.md").read_text("utf-8").startswith(f"# {info['display_name']}\n")


def test_the_docs_name_every_setting_metadata_key_and_flag():
    docs = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    flags = {line.split()[-1] for line in command_lines(build_parser()) if " --" in line}
    declared = {f"--{name.replace('_', '-')}" for kind in (Sampling, ModelOptions) for name in kind.options()}
    flags -= declared  # the manual gives the rule for these
    assert [
        name for name in (*vars(Settings()), *KEYS, *flags) if not re.search(rf"(?<![\w-]){name}(?![\w-])", docs)
    ] == []


def test_requirements_follow_pyproject_and_pin_nothing():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    assert lines == PROJECT["project"]["dependencies"]
    assert not any("==" in line.partition(";")[0] for line in lines) and {"torch", "torchvision"} <= set(lines)


def test_the_registrys_rules():
    assert re.fullmatch(r"\d+\.\d+\.\d+", PROJECT["project"]["version"])
    assert PROJECT["tool"]["comfy"].get("Icon", "https://").startswith("https://")
    sources = [path for path in published() if path.suffix == ".py"]
    assert all((ROOT / path.parent / "__init__.py").is_file() for path in sources), "or setup.py misses it"
    assert not [path for path in sources if re.search(r"(?<![.\w])(eval|exec)\(", (ROOT / path).read_text("utf-8"))]


def test_a_comfyui_that_is_too_old_gets_one_line(tmp_path):
    (tmp_path / "comfyui_version.py").write_text("__version__ = '0.3.60'")
    program = (
        "import logging, runpy, sys; logging.basicConfig(stream=sys.stdout); "
        f"runpy.run_path({str(ROOT / '__main__.py')!r})['_register_pack']();"
        "pack = sys.modules['resident_llm']; assert hasattr(pack, 'NODE_CLASS_MAPPINGS') and "
        "pack.NODE_CLASS_MAPPINGS == {}"
    )
    [line] = assets.run(sys.executable, "-c", program, cwd=tmp_path, env=os.environ).splitlines()
    assert "needs ComfyUI 0.30 or newer, and this is 0.3.60" in line
