"""The pinned release of llama.cpp: which build each machine gets, and how the pins are refreshed."""

import contextlib
import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import assets
from support.mirror import TAG, flat_zip
from support.samples import request

from resident_llm.backends.llama_cpp.install import releases
from resident_llm.backends.llama_cpp.install.archives import unpack
from resident_llm.backends.llama_cpp.install.refresh import refresh
from resident_llm.backends.llama_cpp.install.release_server import Releases
from resident_llm.backends.llama_cpp.install.releases import Platform, pinned_builds, suitable_builds
from resident_llm.core import cuda_driver
from resident_llm.core.errors import InstallError, LLMError, SettingsError
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import load_settings
from resident_llm.core.values import Device, Job
from resident_llm.core.watcher import Watcher
from resident_llm.models.sources.file_server import File


def nvidia(system, capability, driver, glibc=(2, 39)):
    return Platform(system, "x64", Device("cuda", "", 0, capability=capability), driver, glibc)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (nvidia("win", 8.6, (13, 0)), "win-cuda-13.5-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 8.9, (12, 2)), "win-cuda-12.4-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 12.0, (13, 1)), "win-cuda-13.5-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 12.0, (12, 8)), "win-cuda-12.4-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 7.5, (13, 0)), "win-cuda-12.4-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 7.5, (13, 5)), "win-cuda-13.5-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 6.1, (13, 5)), "win-cuda-12.4-x64 win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 6.1, (12, 2)), "win-vulkan-x64 win-cpu-x64"),
        (nvidia("win", 8.6, (11, 8)), "win-vulkan-x64 win-cpu-x64"),
        (nvidia("ubuntu", 12.0, (12, 8)), "ubuntu-cuda-12.8-x64 ubuntu-vulkan-x64 ubuntu-x64"),
        (nvidia("ubuntu", 8.9, (13, 0), glibc=(2, 35)), "ubuntu-vulkan-x64 ubuntu-x64"),
        (Platform("win", "x64", Device("gpu", "AMD Radeon", 0)), "win-vulkan-x64 win-cpu-x64"),
        (Platform("macos", "arm64", Device("mps", "", 0)), "macos-arm64"),
        (Platform("macos", "x64"), "macos-x64"),
        (Platform("win", "x64"), "win-cpu-x64"),
        (Platform("freebsd", "x64"), ""),
    ],
)
def test_each_machine_gets_builds_that_its_card_and_driver_can_run(machine, expected):
    assert [build.name for build in suitable_builds(pinned_builds(), machine)] == expected.split()


def test_every_build_that_is_chosen_unasked_is_pinned_by_hash():
    for build in pinned_builds():
        assert len(build.archives) == (2 if build.backend == "cuda" else 1)
        assert build.backend == "rocm" or all(re.fullmatch("[0-9a-f]{64}", a.digest) and a.size for a in build.archives)


def test_the_pinned_names_are_those_that_llama_cpps_release_workflow_gives():
    workflow = (assets.llama_cpp() / ".github" / "workflows" / "release-publish.yml").read_text("utf-8")
    named = re.sub(r"\$\{\{[^}]*tag\.outputs\.name[^}]*\}\}", TAG, workflow)
    assert [a.name for build in pinned_builds() for a in build.archives if f"/{a.name})" not in named] == []


@contextlib.contextmanager
def serving(status, body=b"", headers=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    paths = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


def release(without=""):
    names = [archive.name for build in pinned_builds() for archive in build.archives]
    assets = [{"name": name, "size": 5, "digest": f"sha256:{'ab' * 32}"} for name in [*names, f"llama-{TAG}-ui.tar.gz"]]
    return json.dumps({"assets": [{**a, "digest": None} if a["name"] == without else a for a in assets]}).encode()


def test_refreshing_writes_the_apis_hashes_or_leaves_the_file_alone(tmp_path, monkeypatch):
    names, path = {build.name for build in pinned_builds()}, tmp_path / "pins.toml"
    with serving(200, release(f"llama-{TAG}-bin-win-vulkan-x64.zip")) as (api, _):
        with pytest.raises(InstallError, match="win-vulkan"):
            refresh(TAG, path, api)
        assert not path.exists()
    with serving(200, release()) as (api, paths):
        refresh(TAG, path, api)
    monkeypatch.setattr(releases, "PINNED", path)
    assert paths == [f"/{TAG}"] and {build.name for build in pinned_builds()} == names
    assert {(a.size, a.digest) for build in pinned_builds() for a in build.archives} == {(5, "ab" * 32)}


def test_an_archive_with_no_pinned_hash_gets_the_apis_unless_there_is_a_mirror():
    [rocm] = suitable_builds(pinned_builds(), Platform("win", "x64"), "rocm")
    unpinned = File(rocm.archives[0].name, 0)
    with serving(200, release()) as (api, paths):
        with pytest.raises(InstallError, match="GitHub is not asked"):
            Releases(TAG, "http://127.0.0.1:9", Watcher(), api).with_digest(unpinned)
        assert paths == []
        assert Releases(TAG, "", Watcher(), api).with_digest(unpinned) == File(unpinned.name, 5, "ab" * 32)


def test_a_mirror_cannot_send_the_download_to_another_host():
    with serving(200, b"x") as (other, paths):
        elsewhere = other.replace("127.0.0.1", "localhost")
        with serving(302, headers={"Location": elsewhere}) as (mirror, _):
            with_password = mirror.replace("//", "//me:secret@")
            with pytest.raises(InstallError, match="only runtime_mirror may be asked") as raised:
                list(Releases(TAG, with_password, Watcher()).stream(File("a.zip", 1), 0))
    assert paths == [] and "secret" not in str(raised.value)


def test_a_mirror_must_be_an_address(monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_RUNTIME_MIRROR", "D:/mirror")
    with pytest.raises(SettingsError, match="starts with http"):
        load_settings()


@pytest.mark.parametrize("name", ["../x.dll", "..\\x.dll", "/x.dll", "C:/x.dll", "a.dll:stream", "NUL"])
def test_a_zip_with_a_hostile_name_is_refused(tmp_path, name):
    (archive := tmp_path / "a.zip").write_bytes(flat_zip({name: b"x"}))
    with pytest.raises(InstallError, match="could reach outside"):
        unpack(archive, tmp_path / "out", Watcher())
    assert list(tmp_path.iterdir()) == [archive]


# No driver can run here, so this one has two cards, and ranks the smaller first as CUDA does a faster one.
DRIVER = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *card, int ordinal) { *card = ordinal; return 0; }
int cuDeviceGetUuid(char *uuid, int card) { uuid[0] = card ? 0x30 : 0x80; return 0; }
int cuDeviceGetAttribute(int *value, int which, int card) { *value = which == 75 ? 8 : 6; return 0; }
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="compiles a stand-in for the driver")
def test_cards_are_numbered_by_cuda_and_not_by_their_size(tmp_path, monkeypatch):
    import pynvml

    from resident_llm.core import hardware

    assets.run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so", input=DRIVER)
    monkeypatch.setattr(cuda_driver, "_LIBRARY", str(tmp_path / "libcuda.so"))
    monkeypatch.setattr(cuda_driver, "_driver", cuda_driver._driver.__wrapped__)
    cards = {
        "GPU-30000000-0000-0000-0000-000000000000": ("RTX 3060", 12),
        "GPU-80000000-0000-0000-0000-000000000000": ("RTX 3080", 10),
    }
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", cards.__getitem__)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda card: card[0])
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda card: pynvml.c_nvmlMemory_t(total=card[1]))
    found = [(card.label, card.name, card.capability) for card in hardware.devices.__wrapped__()[:-1]]
    assert found == [("cuda:0", "RTX 3080", 8.6), ("cuda:1", "RTX 3060", 8.6)] and cuda_driver.version() == (12, 8)


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for an old build is a shell script")
def test_a_llama_server_that_is_too_old_is_named_and_on_the_path_passed_over(home, tmp_path, pipeline, monkeypatch):
    program = tmp_path / "llama-server"
    program.write_text('#!/bin/sh\necho "version: 7000 (1a2b3c4)"\n')
    program.chmod(0o755)
    job = Job(str(assets.gguf_folder() / "smollm2-Q8_0.gguf"), ModelOptions("llama.cpp"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    [result] = pipeline.answer(job, [request("Hello.", max_new_tokens=1)], Watcher())
    assert result.metadata["engine_version"].startswith("xllamacpp")
    monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", str(program))
    with pytest.raises(LLMError, match="is build 7000, and the pack needs 11549 or newer"):
        pipeline.answer(job, [request("Hello.", max_new_tokens=1)], Watcher())
