"""The report that users paste: real answers from each engine, and nothing of theirs."""

import os
import shutil

import pytest
from support import ROOT, assets
from support.command_line import cli

from resident_llm.tasks.bug_report import without_the_personal


@pytest.fixture
def private_pack(tmp_path, hub, monkeypatch):
    """Installed in a ComfyUI of somebody's, with one model of their own and no way to the Hub."""
    base = tmp_path / "Zoë Secret" / "ComfyUI"
    for folder in ("custom_nodes", "models/LLM"):
        (base / folder).mkdir(parents=True)
    (base / "custom_nodes" / "pack").symlink_to(ROOT)
    for name in ("smolvlm-Q8_0.gguf", "mmproj-smolvlm-F16.gguf"):
        shutil.copy(assets.gguf_folder() / name, base / "models" / "LLM" / name.replace("smolvlm", "secret-client"))
    monkeypatch.setattr("support.command_line.ROOT", base / "custom_nodes" / "pack")
    return base


def test_it_has_real_answers_and_real_errors_and_nothing_personal(private_pack, hub, tmp_path):
    endpoints = '{work = {url = "https://secret.invalid/v1", key = "sk-secret-key"}}'
    report = cli("doctor", "--check", RESIDENT_LLM_ENDPOINTS=endpoints)
    for expected in ("Device cpu", "llama.cpp: llama gguf Q8_0", "Paris", "tokens/s alone", "read a red image"):
        assert expected in report
    assert "Test of transformers: FAILED with HubRefusedError" in report
    for personal in ("secret", "Zoë", str(tmp_path), str(ROOT), os.environ["RESIDENT_LLM_DEV"]):
        assert personal.lower() not in report.lower()


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (r"failed to load 'D:\Client work\Ann Lee\m.gguf': gone", "failed to load '<path>': gone"),
        (r"Cannot use \\nas\ann\x.bin: denied", "Cannot use <path>: denied"),
        ("open /mnt/Ann Lee/cats/a.bin failed", "open <path> failed"),
        (
            "local:ann-at-home.gguf ran at 12 tokens/s on 3/4 layers",
            "a model of the user's ran at 12 tokens/s on 3/4 layers",
        ),
        ("Cannot reach http://ann.example/hub, as ann, planning", "Cannot reach <address> as <user>, planning"),
        (
            "see https://huggingface.co/a/b or https://github.com.acme.example/x?key=1",
            "see <huggingface.co> or <address>",
        ),
        ("file:///home/x/y", "<address>"),
        ("PATH=/a/b:/srv/acme/lib", "PATH=<path>"),
        ("in ./clients/acme/x", "in <path>"),
        ("path:/.hidden/Smith, John/Bob's stuff/my secret model.gguf is cut short", "path:<path> is cut short"),
        ("Pool(host='proxy.acme.example', port=3128)", "Pool(host=<address>, port=3128)"),
    ],
)
def test_whatever_an_engine_quotes(said, shown):
    assert without_the_personal(said, {"ann": "<user>"}) == shown
