"""The managed llama.cpp: real builds from a mirror on loopback, and each way in which that can go wrong."""

import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import assets, llama_builds, tiny
from support.mirror import TAG, Mirror, copy_of_the_pack, cpu_archive, tarball
from support.samples import request, score, write_files

from resident_llm import cli
from resident_llm.backends.llama_cpp.install import releases
from resident_llm.core import hardware
from resident_llm.core.errors import EngineError, EngineUnavailableError, StoppedError
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import load_settings, save_setting
from resident_llm.core.values import GIB, Device, Job
from resident_llm.core.watcher import Watcher
from resident_llm.hosting import Host
from resident_llm.models.sources import file_server
from resident_llm.pipeline import Pipeline

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the builds are packed as Linux's are")
CPU, VULKAN, CUDA = "ubuntu-x64.tar.gz", "ubuntu-vulkan-x64.tar.gz", "ubuntu-cuda-12.8-x64.tar.gz"
FRANCE = request("What is the capital of France?", max_new_tokens=8)
MB = 2**20


@pytest.fixture
def mirror(home, tmp_path, monkeypatch):
    made = Mirror(tmp_path / "pins.toml")
    made.publish({CPU: cpu_archive()})
    monkeypatch.setattr(releases, "PINNED", made.pins)
    monkeypatch.setattr(file_server, "BACKOFF_SECONDS", (0.01,) * 4)
    monkeypatch.setenv("RESIDENT_LLM_RUNTIME_MIRROR", made.address)
    monkeypatch.setenv("HF_TOKEN", "hf_secret_for_tests")
    yield made
    made.close()


@pytest.fixture
def agreed(mirror):
    save_setting("runtime_consent", True)
    return mirror


def ask(pipeline, model=None, asked=FRANCE, watcher=Watcher(), **options):
    job = Job(str(model or assets.gguf_folder() / "smollm2-Q8_0.gguf"), ModelOptions(**options))
    result = pipeline.answer(job, [asked], watcher)[0]
    assert model or "Paris" in result.response
    return result


def server_of(result):
    return result.metadata["engine_version"].split()[0]


def builds_in(home):
    return [path.name for path in (home / "runtime").glob("b*")]


def wrapped(condition, words="no kernel image"):
    """The real build, behind a script that crashes as an unsuitable build would when `condition` holds."""
    real = (llama_builds.cpu() / "llama-server").read_bytes()
    script = f'#!/bin/sh\nif {condition}; then echo "{words}" >&2; kill -ILL $$; fi\nexec "${{0%/*}}/real" "$@"\n'
    return tarball(llama_builds.cpu(), ("llama-server", script.encode()), ("real", real))


def test_without_consent_nothing_is_fetched_and_the_warning_names_the_command(mirror, pipeline):
    result = ask(pipeline)
    assert server_of(result) == "xllamacpp" and mirror.requests == []
    assert f"llama.cpp {TAG} for CPU" in result.warnings[0] and result.warnings[0].endswith("runtime install")


def test_a_user_who_has_declined_is_not_nagged(mirror, pipeline):
    save_setting("runtime_consent", False)
    assert "fast engine" not in str(ask(pipeline).warnings) and mirror.requests == []


def test_with_consent_a_run_installs_it_once(agreed, pipeline, home):
    first = ask(pipeline)
    assert server_of(first) == "llama-server" and "fast engine" not in str(first.warnings)
    assert len(agreed.requests) == 1 and agreed.tokens == {None}
    assert ask(pipeline).metadata["cache_hit"] and len(agreed.requests) == 1
    assert len(builds_in(home)) == 1 and not list(home.rglob("*downloads"))


def test_a_run_that_would_not_gain_fetches_nothing(agreed, scripted, pipeline):
    assert pipeline.answer(scripted(), [request("hello")], Watcher())[0].warnings == () and agreed.requests == []


def test_the_commands_install_show_and_remove_it(mirror, home, capsys):
    def run(*words, status=0):
        assert cli.main(["runtime", *words]) == status
        return "".join(capsys.readouterr())

    assert f"Not installed. This machine would get llama.cpp {TAG} for CPU" in run("status")
    assert "has no CUDA build that can run on this machine" in run("install", "--backend", "cuda", status=1)
    assert mirror.requests == [] and load_settings().runtime_consent is None
    assert f"Installed: llama.cpp {TAG} for CPU" in run("install") and load_settings().runtime_consent
    assert "Removed" in run("remove") and builds_in(home) == [] and load_settings().runtime_consent is False
    assert "was not installed" in run("remove")


LINK = {"type": tarfile.SYMTYPE}
FAULTS = {
    "wrong hash": (lambda mirror: setattr(mirror, "tamper", lambda name, data: data[:-1] + b"!"), "wrong hash"),
    "blocked": (lambda mirror: mirror.refusals.update({"ggml-org/llama.cpp": (403, "")}), "refused llama.cpp"),
    "login page": (lambda mirror: setattr(mirror, "is_login_page", True), "sent a web page"),
    "offline": (Mirror.close, "Cannot reach"),
    "parent path": ({"../../escaped": b"x"}, "could reach outside its folder"),
    "absolute path": ({"/tmp/escaped": b"x"}, "could reach outside its folder"),
    "link": ({"out": {**LINK, "linkname": "../.."}, "out/escaped": b"x"}, "could reach outside its folder"),
    "hard link": ({"escaped": {"type": tarfile.LNKTYPE, "linkname": "../runtime.json"}}, "could reach outside"),
    "no program": ({"LICENSE": b"x"}, "has no llama-server"),
    "crash at the start": (lambda mirror: mirror.publish({CPU: wrapped("true")}), "Illegal instruction): no kernel"),
    "crash on a model": (lambda mirror: mirror.publish({CPU: wrapped('[ "$LLAMA_ARG_MODEL" ]')}), "no kernel image"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_installs_nothing_and_the_run_goes_on(agreed, pipeline, home, tmp_path, fault):
    cause, words = FAULTS[fault]
    cause(agreed) if callable(cause) else agreed.publish({CPU: tarball(None, *cause.items())})
    result = ask(pipeline)
    assert server_of(result) == "xllamacpp"
    assert words in result.warnings[0] and "This run goes on with the engines that came with" in result.warnings[0]
    assert builds_in(home) == [] and not list(tmp_path.rglob("escaped"))
    got_to_its_trial = fault == "no program" or fault.startswith("crash")
    assert bool(list(home.rglob("*.gz*"))) == got_to_its_trial, "only a sound archive is kept, for another try"
    agreed.requests.clear()
    assert ask(pipeline).metadata["cache_hit"] and agreed.requests == []


def test_a_cut_connection_keeps_what_arrived_and_a_later_install_carries_on(agreed, pipeline, home):
    def cut(event):
        if getattr(event, "done", 0) >= MB and not agreed.fail_with:
            agreed.fail_with = [503] * 9

    agreed.drop_after = MB
    result = ask(pipeline, watcher=Watcher(cut))
    assert server_of(result) == "xllamacpp" and "keeps failing" in result.warnings[0] and builds_in(home) == []
    agreed.drop_after, agreed.fail_with, agreed.requests = None, [], []
    assert cli.main(["runtime", "install"]) == 0 and agreed.downloads(CPU) == [MB]
    assert server_of(ask(pipeline)) == "llama-server"


@pytest.mark.parametrize("stage", ["download", "install", "load"])
def test_stop_leaves_nothing_half_installed(agreed, pipeline, home, stage):
    stages = []
    with pytest.raises(StoppedError):
        ask(
            pipeline, watcher=Watcher(lambda event: stages.append(getattr(event, "stage", "")), lambda: stage in stages)
        )
    assert builds_in(home) == []
    assert server_of(ask(pipeline)) == "llama-server"


@pytest.mark.parametrize("blocks", [2000, 10_000], ids=["while downloading", "while unpacking"])
def test_a_full_disk_is_named_and_the_run_goes_on(agreed, home, tmp_path, blocks):
    pack, agreed.pins = copy_of_the_pack(tmp_path / "pack")
    agreed.publish({CPU: cpu_archive() if blocks < 5000 else tarball(None, ("llama-server", bytes(8 * MB)))})
    words = (pack, "run", "What is the capital of France?", "--model", assets.gguf_folder() / "smollm2-Q8_0.gguf")
    limited = ["/bin/sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", sys.executable, *words, "--temperature", "0"]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert "Paris" in done.stdout and "The disk ran out of room" in done.stderr and builds_in(home) == []


def test_a_download_that_the_disk_cannot_hold_is_not_begun(agreed, pipeline):
    agreed.pins.write_text(agreed.pins.read_text().replace("size = ", "size = 99999999"))
    assert "Free some space" in ask(pipeline).warnings[0] and agreed.requests == []


def test_two_runs_share_one_install(agreed, pipeline, home):
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: server_of(ask(pipeline)), range(2))) == {"llama-server"}
    assert len(agreed.requests) == len(builds_in(home)) == 1


def test_a_build_that_sees_no_gpu_gives_way_to_the_next_and_is_not_fetched_again(agreed, monkeypatch):
    card = Device("cuda", "Test GPU", 8 * GIB, capability=8.6)

    class WithACard(Host):
        def devices(self):
            return card, hardware.devices()[-1]

    monkeypatch.setattr(
        releases.Platform, "here", lambda gpu: releases.Platform("ubuntu", "x64", gpu, (13, 0), (2, 39))
    )
    libraries = {f"cudart-llama-{TAG}-bin-{CUDA}": tarball(None, ("libcudart.so.12", b"x"), top="cudart")}
    agreed.publish({CUDA: cpu_archive(), **libraries, VULKAN: wrapped("true"), CPU: cpu_archive()})
    results = []
    for pipeline in (Pipeline(WithACard()), Pipeline(WithACard())):
        results.append(ask(pipeline))
        pipeline.manager.unload()
    assert [server_of(result) for result in results] == ["llama-server"] * 2 and len(agreed.requests) == 4
    assert "Test GPU is idle" in results[0].warnings[0]
    for words in ("CUDA 12.8 sees no GPU", "Vulkan does not run", f"goes on with llama.cpp {TAG} for CPU"):
        assert words in results[0].warnings[1]
    monkeypatch.setattr(hardware, "fingerprint", lambda: ["a newer driver"])
    pipeline = Pipeline(WithACard())
    offer = pipeline.planning.runtime(pipeline.planning.planner(load_settings(), Watcher())).offer()
    assert [build.backend for build in offer.builds] == ["cuda", "vulkan", "cpu"]


def test_a_build_that_crashes_on_one_model_gives_way_to_the_wheel(agreed, pipeline):
    agreed.publish({CPU: wrapped('echo "$LLAMA_ARG_MODEL" | grep -q smollm2')})
    first, second = ask(pipeline), ask(pipeline)
    assert server_of(first) == "xllamacpp" and "no kernel image" in first.warnings[0]
    assert second.metadata["cache_hit"] and second.warnings[0] == first.warnings[0]


def test_a_newer_pin_replaces_the_build_and_until_then_the_older_one_runs(agreed, pipeline, home):
    ask(pipeline)
    agreed.publish({CPU: cpu_archive()}, "b99999")
    agreed.fail_with = [404]
    result = ask(pipeline)
    assert result.metadata["cache_hit"] and f"goes on with llama.cpp {TAG}" in result.warnings[0]
    assert cli.main(["runtime", "install"]) == 0
    assert [name.split("-")[0] for name in builds_in(home)] == ["b99999"]


def test_a_build_that_lost_a_file_is_installed_again(agreed, pipeline, home):
    ask(pipeline)
    next(home.rglob("libmtmd.so.1.*")).unlink()
    assert server_of(ask(pipeline)) == "llama-server" and len(agreed.requests) == 2 and len(builds_in(home)) == 1


def test_the_users_own_files_beside_it_are_left_alone(agreed, home):
    theirs = write_files(home / "runtime", {"python311/mine.txt": b"x", "downloads/mine.txt": b"x"})
    assert cli.main(["runtime", "install"]) == cli.main(["runtime", "remove"]) == 0
    assert len(list(theirs.rglob("mine.txt"))) == 2


def test_neither_a_full_card_nor_a_hidden_one_costs_the_installed_build(agreed, pipeline, home, monkeypatch):
    agreed.publish({CPU: wrapped('[ "$LLAMA_ARG_MODEL" ] && [ "$FULL" ]', "cudaMalloc failed: out of memory")})
    with monkeypatch.context() as patch:
        patch.setenv("FULL", "yes")
        assert cli.main(["runtime", "install"]) == 0
    installed = builds_in(home)
    monkeypatch.setattr(hardware, "fingerprint", lambda: ["no card in sight"])
    assert pipeline.planning.runtime(pipeline.planning.planner(load_settings(), Watcher())).offer() is None
    assert server_of(ask(pipeline)) == "llama-server" and builds_in(home) == installed and len(agreed.requests) == 1


def test_an_archive_with_the_wrong_hash_is_fetched_again_only_when_the_user_asks(agreed, pipeline):
    agreed.tamper = lambda name, data: data[:-1] + b"!"
    ask(pipeline)
    assert Pipeline().planning.runtime(pipeline.planning.planner(load_settings(), Watcher())).offer() is None
    agreed.tamper = lambda name, data: data
    assert cli.main(["runtime", "install"]) == 0


def test_a_mistyped_llama_server_is_pointed_out(mirror, pipeline, monkeypatch, capsys):
    monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", "/no/llama-server")
    try:
        said = ask(pipeline).warnings  # on llama-cpp-python, if that is installed
    except EngineUnavailableError as error:
        said = error
    assert "Check /no/llama-server" in str(said)
    assert cli.main(["runtime", "status"]) == 0 and "which is no program" in capsys.readouterr().out


def test_the_users_own_server_wins(agreed, pipeline, monkeypatch):
    ask(pipeline)
    monkeypatch.setenv("RESIDENT_LLM_LLAMA_SERVER", own := str(llama_builds.cpu() / "llama-server"))
    ask(pipeline)
    assert [resident.spec.program for resident in pipeline.manager.residents()] == [own]


def test_a_newly_converted_qwen_loads_and_the_wheel_says_what_it_needs(mirror, pipeline):
    with pytest.raises(EngineError, match="newly converted model needs a newer one: install the fast engine"):
        ask(pipeline, tiny.qwen35_gguf(), engine="llama.cpp")  # or llama-cpp-python would stand in, if installed
    save_setting("runtime_consent", True)
    assert ask(pipeline, tiny.qwen35_gguf()).metadata["output_tokens"] == 8


def test_a_batch_after_one_request_runs_at_full_width(agreed, pipeline):
    """Each row of a hybrid model takes a slot, and the slots are laid out on loading."""
    ask(pipeline, tiny.qwen35_gguf())
    [narrow] = pipeline.manager.residents()
    pipeline.answer(Job(str(tiny.qwen35_gguf())), [FRANCE] * 16, Watcher())
    [wide] = pipeline.manager.residents()
    assert (narrow.spec.context, wide.spec.context) == (4096, 16_384)
    assert ask(pipeline, tiny.qwen35_gguf()).metadata["cache_hit"]


def test_a_recurrent_model_reads_what_its_questions_share_once(agreed, pipeline):
    notes, questions = "Box one is full. " * 60, ["Is it red?", "Is it a small blue square?", "Is it night?"]
    said = [ask(pipeline, tiny.qwen35_gguf(), request(notes + asked, max_new_tokens=1)).response for asked in questions]
    pipeline.manager.unload()
    metadata = ask(pipeline, tiny.qwen35_gguf(), score(questions, tuple(set(said)), before=notes)).metadata
    assert 300 < metadata["input_tokens"] - metadata["cached_tokens"] < 550


@pytest.fixture
def software_gpu(agreed, monkeypatch):
    from resident_llm.backends.installations import vulkan_gpus

    agreed.publish({VULKAN: tarball(llama_builds.vulkan()), CPU: cpu_archive()})
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
    vulkan_gpus.cache_clear()
    yield
    vulkan_gpus.cache_clear()


@pytest.mark.full
def test_vulkan_is_chosen_and_holds_a_small_model_whole(software_gpu, pipeline, capsys):
    metadata = ask(pipeline).metadata
    assert (metadata["device"], metadata["gpu_layers"], metadata["memory_total_gib"]) == ("gpu:0", 31, 2)
    assert ask(pipeline, gpu_layers=5, device="gpu:0").metadata["gpu_layers"] == 5
    assert ask(pipeline, device="cpu").metadata["gpu_layers"] is None
    cli.main(["runtime", "status"])
    assert "for Vulkan" in capsys.readouterr().out


@pytest.mark.full
def test_a_model_too_large_for_the_gpu_is_split_and_answers(software_gpu, pipeline):
    result = ask(pipeline, assets.large_gguf())
    assert "Paris" in result.response and result.metadata["device"] == "gpu:0"
    assert 0 < result.metadata["gpu_layers"] < 25 and "of 25 layers on llvmpipe" in result.warnings[0]
    assert pipeline.manager.residents()[0].spec.gpu_layers == -1  # the count was llama.cpp's own
