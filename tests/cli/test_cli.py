"""The command line, as a user runs it."""

import json
import sys

import pytest
from support import assets
from support.command_line import cli
from support.samples import gguf_file, red_then_blue, write_files


def test_the_answer_alone_goes_to_standard_output():
    words = (
        "run",
        "What is the capital of France?",
        "--model",
        assets.gguf_folder() / "smollm2-Q8_0.gguf",
        "--temperature",
        0,
    )
    whole = json.loads(cli(*words, "--json"))
    assert list(whole) == ["response", "reasoning", "metadata"] and "Paris" in whole["response"]
    assert cli(*words) == whole["response"] + "\n"


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX locale")
def test_a_dry_run_shows_what_the_model_would_get_in_any_locale(tmp_path):
    folder = write_files(tmp_path / "田中 é", {"notes é.txt": "Zoë 🐈\r\n".encode("utf-16")})
    files = (
        "--file",
        folder / "notes é.txt",
        "--image",
        assets.CAT,
        "--video",
        red_then_blue(folder / "a.mp4"),
        "--video-frames",
        2,
    )
    shown = cli(
        "run",
        "Wer ist Zoë?",
        "--model",
        assets.gguf_folder() / "smolvlm-Q8_0.gguf",
        *files,
        "--dry-run",
        LC_ALL="C",
        PYTHONUTF8="0",
        PYTHONCOERCECLOCALE="0",
    )
    assert (
        "File: notes é.txt\nZoë 🐈\nEnd of notes é.txt\n\nWer ist Zoë?<end_of_utterance>" in shown
        and "Frame from 00:07.48:" in shown
    )
    assert shown.splitlines()[-3:] == ["image: 451x300", "frame at 2.48 s: 96x64", "frame at 7.48 s: 96x64"]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("run", "x", "--model", ""), "blank"),
        (("run", "x", "--temperature", "nan"), "temperature"),
        (("run", "x", "--image", "missing.png"), "does not exist"),
        (("caption", "missing"), "not a folder"),
        (("models", "remove", "local:x"), "left alone"),
    ],
)
def test_a_failure_is_a_message(words, reason):
    assert reason in cli(*words, status=1)


def test_models_are_pulled_listed_updated_verified_and_removed(hub, home):
    first = hub.add("a/g", {"m-Q8_0.gguf": gguf_file()})
    assert cli("models", "pull", "a/g").strip() == f"a/g@{first}:m-Q8_0.gguf"
    second = hub.add("a/g", {"m-Q8_0.gguf": gguf_file(block_count=3)})
    assert first in cli("models", "pull", "a/g") and second in cli("models", "update", "a/g")
    assert all(word in cli("models", "list") for word in (first, second, "qwen3.5-4b"))
    cli("models", "remove", f"a/g@{first}")
    assert cli("models", "verify") == f"a/g@{second}: sound\n"
    next(home.rglob("*.gguf")).write_bytes(b"x")
    assert "m-Q8_0.gguf was damaged" in cli("models", "verify", "a/g", status=1)
    cli("models", "remove", "a/g")
    assert "a/g" not in cli("models", "list")


def test_doctor_gives_each_engines_state_and_the_command_for_what_is_missing(tmp_path):
    (tmp_path / "llama_cpp.py").write_text("raise OSError('no libllama')")
    lines = cli("doctor", PYTHONPATH=str(tmp_path)).splitlines()
    assert any(line.startswith("Engine transformers: ready") for line in lines) and any(
        line.startswith("Device cpu") for line in lines
    )
    assert any("llama-cpp-python: not ready" in line and f"{sys.executable} -m pip install" in line for line in lines)
