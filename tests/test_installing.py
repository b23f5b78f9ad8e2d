"""The pack installed as users install it, into environments of their own."""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, assets, browser
from support.comfy import Comfy, NodeError
from support.package import FROZEN, our_nodes, published
from support.samples import model_files


def comfyui_environment(folder, without=()):
    """A new environment with ComfyUI's own requirements alone. They are linked from ours, to save 6 GB."""
    import importlib.metadata

    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    assets.run(sys.executable, "-m", "venv", folder)
    paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
    lines = (ROOT / "tests" / "requirements" / "comfyui.txt").read_text().splitlines()
    wanted, seen = [Requirement(line) for line in lines if not line.startswith("#")], set()
    while wanted:
        requirement = wanted.pop()
        if (key := (requirement.name, *sorted(requirement.extras))) in seen or canonicalize_name(requirement.name) in (
            "setuptools",
            *without,
        ):
            continue
        seen.add(key)
        package = importlib.metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            Path(paths["purelib"], top).exists() or Path(paths["purelib"], top).symlink_to(package.locate_file(top))
        needs = map(Requirement, package.requires or ())
        wanted += [
            need
            for need in needs
            if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras))
        ]
    return Path(paths["scripts"], "python"), Path(paths["purelib"])


def test_older_shared_libraries_stay_and_a_gguf_works_on_them(tmp_path, hub):
    python, packages = comfyui_environment(tmp_path / "env", ("transformers", "huggingface-hub", "tokenizers"))
    pip = (python, "-m", "pip", "install", "--no-compile")
    assets.run(*pip, "torch", "transformers==4.57.*", "huggingface-hub==0.36.*")
    before = set(packages.glob("*.dist-info"))
    assets.run(*pip, "-r", ROOT / "requirements.txt")
    assert before < set(packages.glob("*.dist-info"))
    hub.add("a/gguf", {"m-Q8_0.gguf": (assets.gguf_folder() / "smollm2-Q8_0.gguf").read_bytes()})
    hub.add("a/plain", model_files())
    with Comfy(tmp_path / "base", python=[python], environment={"RESIDENT_LLM_HOME": ""}) as comfy:
        assert our_nodes(comfy).keys() == FROZEN["nodes"].keys()
        assert "Paris" in comfy.ask(model="a/gguf", prompt="What is the capital of France?")[0]["response"]
        with pytest.raises(
            NodeError, match=r"transformers 5.27 or newer, and 4.57.* -m pip install .*transformers>=5.27"
        ):
            comfy.ask(model="a/plain")


def test_a_missing_package_hides_no_node_and_is_named_with_its_command(tmp_path):
    python, _ = comfyui_environment(tmp_path / "env")
    program = f"import runpy; runpy.run_path({str(ROOT / '__main__.py')!r})['_register_pack'](); "
    program += "import logging, sys, resident_llm; logging.basicConfig(stream=sys.stdout); "
    program += "assert resident_llm.NODE_CLASS_MAPPINGS == {}"
    [line] = assets.run(python, "-c", program, cwd=assets.comfyui()).splitlines()
    assert "platformdirs is missing" in line and f"{python} -m pip install" in line

    assets.run(python, "-m", "pip", "install", "--no-compile", "platformdirs", "tomlkit")
    with Comfy(tmp_path / "base", python=[python]) as comfy:
        assert our_nodes(comfy).keys() == FROZEN["nodes"].keys()
        assert "not fully installed" in comfy.get("/resident_llm/status")["error"]
        (comfy.input / "notes.txt").write_text("é", "cp1252")
        files = comfy.node("ResidentLLMFiles", paths="notes.txt")
        with pytest.raises(NodeError, match=r"not fully installed: .* -m pip install .*requirements.txt"):
            comfy.ask({"files": files}, files=["files", 0])


@pytest.mark.full
@pytest.mark.browser
def test_a_manager_install_leaves_torch_alone_and_runs_the_first_example(tmp_path):
    for path in published():
        (tmp_path / "pack" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, tmp_path / "pack" / path)
    python, packages = comfyui_environment(tmp_path / "env")
    linked = {path for path in packages.iterdir() if path.is_symlink()}
    assert packages / "torch" in linked and not (packages / "xllamacpp").exists()
    for line in (tmp_path / "pack" / "requirements.txt").read_text().splitlines():
        assets.run(python, "-m", "pip", "install", "--no-compile", line)
    assert all(path.is_symlink() for path in linked)
    comfy = Comfy(tmp_path / "base", pack=tmp_path / "pack", python=[python], folder_name="resident-llm")
    shutil.copy(assets.CAT, comfy.input / "example.png")
    with comfy:
        with browser.opened(comfy) as page:
            browser.load(
                page, json.loads((tmp_path / "pack" / "example_workflows" / "First run.json").read_text("utf-8"))
            )
            graph = browser.api_graph(page)
            assert page.locator(".rllm-panel").count() == 1 and page.problems == []
        assert our_nodes(comfy).keys() == FROZEN["nodes"].keys()
        assert "cat" in comfy.run(graph).answers("2")[0]["response"].lower()


@pytest.mark.parametrize("form", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_installed_outside_the_checkout_it_describes_a_cat_and_writes_a_prompt(tmp_path, form):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info")
    )
    if form == "wheel":
        assets.run(sys.executable, "-m", "build", "--outdir", tmp_path, source, cwd=tmp_path)
        [package] = tmp_path.glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "test"],
        ):
            assets.run("git", *words, cwd=source)
        package = f"git+{source.as_uri()}"
    assets.run(sys.executable, "-m", "venv", tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": str(tmp_path / "env"), "platbase": str(tmp_path / "env")})
    # It borrows this environment's libraries, which would be gigabytes to install again; pip still checks them.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assets.run(Path(paths["scripts"], "python"), "-m", "pip", "install", package, cwd=tmp_path)
    shutil.rmtree(source, ignore_errors=True)
    command = (
        Path(paths["scripts"], "resident-llm"),
        "run",
        "What is this?",
        "--model",
        "smolvlm-256m",
        "--image",
        assets.CAT,
    )
    assert "cat" in assets.run(*command, cwd=tmp_path, env=os.environ).lower()
    model = assets.gguf_folder() / "smollm2-Q8_0.gguf"
    writing = (command[0], "write", 'a shop sign that says "OPEN"', "--for", "flux", "--model", model)
    assert '"OPEN"' in assets.run(*writing, cwd=tmp_path, env=os.environ)
