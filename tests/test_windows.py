"""The pack on Windows' own Python, under Wine. That shows nothing about GPUs, virus scanners or NTFS."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from support import assets, llama_builds, wine
from support.comfy import Comfy, is_running, wait_for
from support.mirror import TAG, Mirror, copy_of_the_pack, flat_zip
from support.samples import colour, gguf_file

pytestmark = [pytest.mark.windows, pytest.mark.skipif(sys.platform != "linux", reason="needs Wine")]
COLOUR = "What colour is this image? Answer with one word."
MB = 2**20


class Windows:
    """A user whose folders have spaces and letters outside ASCII in their names."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.pack, pins = copy_of_the_pack(folder / "pack")
        self.mirror = Mirror(pins)
        self.environment = {
            **wine.environment(),
            "RESIDENT_LLM_HOME": wine.path(self.home),
            "RESIDENT_LLM_SETTINGS": wine.path(folder / "settings.toml"),
            "RESIDENT_LLM_RUNTIME_MIRROR": self.mirror.address,
            "WINDOWS_USER": str(folder),
        }

    def start(self, *words, **environment):
        command = [*wine.command(), wine.path(self.pack), *(wine.path(w) if os.path.isabs(w) else w for w in words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return psutil.Popen(command, env={**os.environ, **self.environment, **environment}, encoding="utf-8", **pipes)

    def run(self, *words, **environment):
        process = self.start(*words, **environment)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output, errors

    def engines(self):
        """Wine's processes are not children of those that start them, so they are found by their environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                line = " ".join(process.cmdline())
                is_ours = process.environ().get("WINDOWS_USER") == str(self.folder)
                if is_ours and is_running(process) and ("--child" in line or "llama-server" in line):
                    found.append(process)
        return found

    def copy(self, name):
        return shutil.copy(assets.gguf_folder() / name, self.folder)

    def publish_real_build(self):
        program = (llama_builds.windows() / "llama-server.exe").read_bytes()
        self.mirror.publish({"win-cpu-x64.zip": flat_zip({"llama-server.exe": program, "LICENSE": b""})})


@pytest.fixture(scope="module", autouse=True)
def wineserver():
    """Kept up, and started from here: it would otherwise inherit the first test's pipes and hold them open."""
    environment, quiet = (
        {**os.environ, **wine.environment()},
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    subprocess.run(["wineserver", "--persistent"], env=environment, **quiet)
    subprocess.run(["wine", "wineboot"], env=environment, check=True, **quiet)
    yield
    subprocess.run(["wineserver", "--kill"], env=environment)  # only this prefix's


@pytest.fixture
def windows(tmp_path):
    user = Windows(tmp_path / "田中 é")
    yield user
    user.mirror.close()


def test_a_killed_download_resumes(windows, hub):
    hub.add("a/g", {"m.gguf": (data := gguf_file() + os.urandom(3 * MB))})
    hub.stall_after = MB
    first = windows.start("models", "pull", "a/g")
    wait_for(lambda: any(path.stat().st_size == MB for path in windows.home.rglob("*.part")))
    first.kill()
    first.communicate()
    hub.stall_after, hub.requests = None, []
    windows.run("models", "pull", "a/g")
    assert [path.read_bytes() for path in windows.home.rglob("m.gguf*")] == [data] and hub.downloads("m.gguf") == [MB]


def test_the_cuda_archives_unpack_side_by_side(windows):
    folder, out = windows.folder, windows.folder / "out"
    (folder / "a.zip").write_bytes(flat_zip({"llama-server.exe": b"program", "ggml-cuda.dll": b"kernels"}))
    (folder / "b.zip").write_bytes(flat_zip({"cudart64_13.dll": b"libraries"}))
    program = (
        "import pathlib, runpy, sys; pack, out, *archives = map(pathlib.Path, sys.argv[1:]);"
        "runpy.run_path(str(pack / '__main__.py'))['_register_pack']();"
        "from resident_llm.backends.llama_cpp.install.archives import Watcher, unpack;"
        "[unpack(a, out, Watcher()) for a in archives]"
    )
    paths = map(wine.path, (windows.pack, out, folder / "a.zip", folder / "b.zip"))
    assets.run(*wine.command(), "-c", program, *paths, env={**os.environ, **windows.environment})
    assert sorted(path.read_bytes() for path in out.iterdir()) == [b"kernels", b"libraries", b"program"]


def test_a_build_that_does_not_start_gives_way_to_the_wheel_and_a_kill_leaves_no_child(windows):
    windows.mirror.publish({"win-cpu-x64.zip": flat_zip({"llama-server.exe": b"MZ, and nothing more"})})
    model = windows.copy("smollm2-Q8_0.gguf")
    words = ("run", "What is the capital of France?", "--model", model, "--temperature", "0")
    output, errors = windows.run(*words, RESIDENT_LLM_RUNTIME_CONSENT="true")
    assert "Paris" in output and f"llama.cpp {TAG} for CPU does not run on this machine" in errors
    assert not list(windows.home.glob("runtime/b*")) and not windows.engines()
    process = windows.start("run", "Tell a very long story.", "--model", model)
    assert next(line for line in process.stderr if "Writing" in line) and windows.engines()
    process.kill()
    process.communicate()
    wait_for(lambda: not windows.engines(), 20)


@pytest.mark.parametrize(
    ("code", "said"), [("0xC0000005", "Visual C++ runtime is missing or too old"), ("0xC0E90002", "Smart App Control")]
)
def test_a_fault_of_the_system_is_named_and_not_held_against_the_build(windows, code, said):
    program = windows.folder / "llama-server.exe"
    assets.run("x86_64-w64-mingw32-gcc", "-xc", "-", "-o", program, input=f"int main() {{ return {code}; }}")
    windows.mirror.publish({"win-cpu-x64.zip": flat_zip({program.name: program.read_bytes()})})
    for name, number in (("Major", 14), ("Minor", 29)):  # Visual Studio 2019's
        key = r"HKLM\SOFTWARE\Microsoft\VisualStudio\14.0\VC\Runtimes\x64"
        words = ("wine", "reg", "add", key, "/v", name, "/t", "REG_DWORD", "/d", number, "/f")
        assets.run(*words, env={**os.environ, **windows.environment})
    _, errors = windows.start("runtime", "install").communicate()
    assert said in errors and "does not run on this machine" not in errors
    assert not list(windows.home.glob("runtime/runtime.json")) and list(windows.home.rglob("*.zip"))


@pytest.mark.full
def test_a_folder_is_captioned_on_transformers(windows):
    (dataset := windows.folder / "set é").mkdir()
    for name in ("red", "blue"):
        (dataset / f"{name} 青.png").write_bytes(colour(name).png)
    model = str(assets.snapshot("smolvlm-256m"))
    windows.run("caption", str(dataset), "--model", model, "--prompt", COLOUR, "--temperature", "0")
    assert {path.stem: path.read_text().lower().strip(".") for path in dataset.glob("*.txt")} == {
        "red 青": "red",
        "blue 青": "blue",
    }


@pytest.mark.full
def test_the_runtime_is_installed_used_and_removed(windows):
    windows.publish_real_build()
    assert f"Installed: llama.cpp {TAG} for CPU" in windows.run("runtime", "install")[0]
    os.rename(windows.copy("smollm2-Q8_0.gguf"), model := str(windows.folder / "モデル é.gguf"))
    answer = json.loads(
        windows.run("run", "What is the capital of France?", "--model", model, "--temperature", "0", "--json")[0]
    )
    assert "Paris" in answer["response"] and answer["metadata"]["engine_version"].startswith("llama-server")
    windows.run("runtime", "remove")
    assert not list(windows.home.glob("runtime/b*"))


@pytest.mark.full
def test_comfyui_answers_on_llama_cpp_and_stop_unload_and_a_kill_leave_no_child(windows):
    windows.publish_real_build()
    environment = {**windows.environment, "RESIDENT_LLM_RUNTIME_CONSENT": "true"}
    comfy = Comfy(windows.folder / "Comfy UI", pack=windows.pack, python=wine.command(), environment=environment)
    for path in assets.gguf_folder().iterdir():
        shutil.copy(path, comfy.models / "LLM")
    with comfy:
        assert comfy.get("/system_stats")["system"]["os"] in ("win32", "nt")
        cat = {"cat": comfy.node("LoadImage", image="cat.png")}
        [answer] = comfy.ask(cat, prompt="What animal is this?", model="local:smolvlm-Q8_0.gguf", images=["cat", 0])
        assert "cat" in answer["response"].lower() and answer["metadata"]["engine_version"].startswith("llama-server")
        assert len(windows.engines()) == 2
        comfy.post("/free", {"unload_models": True})
        wait_for(lambda: not windows.engines(), 30)

        endless = comfy.generate(sampling=["sampling", 0], max_new_tokens=3500, keep_model_loaded=False)
        prompt_id = comfy.queue({"sampling": comfy.node("ResidentLLMSampling", logit_bias="2: -100"), "llm": endless})
        wait_for(lambda: [resident for resident in comfy.residents() if resident["busy"]])
        comfy.post("/interrupt")
        assert "execution_interrupted" in comfy.finish(prompt_id).messages
        wait_for(lambda: not windows.engines(), 30)

        assert comfy.ask(prompt="Hello.") and len(windows.engines()) == 2
    wait_for(lambda: not windows.engines(), 30)
