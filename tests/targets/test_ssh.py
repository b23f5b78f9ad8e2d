"""A box, through the real ssh and a real sshd on loopback. Its home is new, so its first use installs everything."""

import contextlib
import os
import shutil
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from support import assets
from support.any_remote import (
    ENDLESS,
    FRANCE,
    TEXT_MODEL,
    WHAT_COLOUR,
    AnyRemoteTarget,
    add_text_model,
    once_streaming,
    story,
    tag_there,
    transcribe_there,
)
from support.comfy import Comfy, NodeError, is_running, wait_for
from support.hub import Hub
from support.mirror import Mirror, copy_of_the_pack, cpu_archive
from support.samples import colour
from support.sshd import Sshd, system_python

from resident_llm.core.errors import HubRefusedError, InputError, RemoteError, StoppedError, StorageError
from resident_llm.core.events import Delta, Progress
from resident_llm.core.settings import load_settings
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.targets.ssh import link, links, setup

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sshd is Debian's")
ON_THE_BOX = Job(f"ssh:box/{TEXT_MODEL}")


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    folder, hub = tmp_path_factory.mktemp("ssh"), Hub()
    add_text_model(hub)
    server = Sshd(folder, HF_ENDPOINT=hub.url, RESIDENT_LLM_RUNTIME_MIRROR=f"{hub.url}/ggml-org/llama.cpp/download")
    server.hub = hub
    own = {"RESIDENT_LLM_HOME": folder / "here", "RESIDENT_LLM_SETTINGS": folder / "settings.toml"}
    with pytest.MonkeyPatch.context() as patch:
        for key, value in {**server.environment, **own, "HF_ENDPOINT": hub.url}.items():
            patch.setenv(key, str(value))
        setup.add("box", setup.drafted("box", server.fields(python=system_python())))
        yield server
        setup.disconnect("box")
    server.close()
    hub.close()
    shutil.rmtree(server.home)


@pytest.fixture
def there(box):
    return SimpleNamespace(
        target="ssh",
        hub=box.hub,
        job=lambda model: Job(f"ssh:box/{model}"),
        flags=lambda model: ("--model", f"ssh:box/{model}"),
        server="",
    )


@pytest.fixture
def ask(box, pipeline):
    return lambda asked=FRANCE, job=ON_THE_BOX, watcher=Watcher(): pipeline.answer(job, [asked], watcher)[0]


def residents():
    return [resident["model"] for one in links.open_links() for resident in one.state["residents"]]


def stages_of(events):
    return {event.stage for event in events if isinstance(event, Progress)}


def test_the_first_use_installs_in_private_and_can_be_stopped(box, ask):
    events = []
    with pytest.raises(StoppedError):
        ask(watcher=Watcher(events.append, lambda: "downloaded packages" in str(events)))
    wait_for(lambda: not box.processes(), 20)

    result = ask(watcher=Watcher(events.append))
    assert "Paris" in result.response and {"install", "download", "load"} <= stages_of(events)
    assert result.metadata["cold_start"] and result.metadata["model"].startswith(f"ssh:box/{TEXT_MODEL}@")
    assert sorted(path.name for path in box.home.iterdir()) == [".bashrc", ".resident-llm"]
    assert not list(box.root.glob("python*/lib/*/site-packages/torch")), "a GGUF needs none"
    assert not (box.folder / "here" / "hub").exists(), "the box pins and downloads for itself"
    listening = (one for process in box.processes() for one in process.net_connections() if one.status == "LISTEN")
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}, "only llama.cpp's own, behind its key"


class TestOnABox(AnyRemoteTarget):
    pass


def test_stop_ends_the_work_there(box, ask):
    with pytest.raises(StoppedError):
        ask(ENDLESS, watcher=once_streaming()[0])
    processes = box.processes()
    wait_for(lambda: sum(process.cpu_percent(0.1) for process in processes) < 15, 15)


def test_killing_ssh_in_mid_batch_loses_nothing_and_leaves_nothing(box, ask, pipeline):
    ask()
    before, events = box.processes(), []

    def kill_ssh_once(event):
        events.append(event)
        if sum(hasattr(seen, "parts") for seen in events) == 3 and hasattr(event, "parts"):
            box.clients()[0].kill()

    results = pipeline.answer(ON_THE_BOX, [story(count) for count in range(1, 41)], Watcher(kill_ssh_once))
    assert [result.metadata["output_tokens"] for result in results] == list(range(1, 41))
    assert "connection broke" in str(events) and not set(before) & set(box.processes())
    for result in results:
        deltas = [event for event in events if isinstance(event, Delta) and event.item == result.item]
        start = max((at for at, delta in enumerate(deltas) if delta.restart), default=0)
        assert "".join(delta.text for delta in deltas[start:]).strip() == result.response


def test_a_connection_that_keeps_breaking_says_what_to_do(box, ask):
    def kill_ssh(event):
        if isinstance(event, Delta) and event.text:
            for client in box.clients():
                client.kill()

    with pytest.raises(RemoteError, match=r"connection to box broke.*run again"):
        ask(ENDLESS, watcher=Watcher(kill_ssh))
    wait_for(lambda: not box.processes(), 20)


def test_the_worker_leaves_when_it_is_orphaned_or_idle(box, ask, monkeypatch):
    setup.disconnect("box")
    monkeypatch.setattr(link, "BEAT_SECONDS", 0.2)
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 3)
    ask()
    time.sleep(4)
    assert ask().metadata["cache_hit"]
    [client] = box.clients()
    client.suspend()  # as when the network goes, which closes nothing
    wait_for(lambda: not box.processes(), 30)
    client.resume()

    monkeypatch.setenv("RESIDENT_LLM_IDLE_UNLOAD_SECONDS", "1")
    assert ask().metadata["cold_start"]
    wait_for(lambda: not box.processes() and not box.clients(), 30)


def test_a_worker_that_hangs_is_noticed(box, ask, monkeypatch):
    ask()
    [worker] = (process for process in box.processes() if "--box" in process.cmdline())
    worker.suspend()
    events = []

    def emit(event):
        events.append(event)
        monkeypatch.setattr(link, "SILENCE_SECONDS", 60 if "connection broke" in str(events) else 3)

    emit(None)
    assert ask(watcher=Watcher(emit)).metadata["cold_start"]
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.resume()
    wait_for(lambda: not is_running(worker), 20)


def test_a_box_whose_code_was_deleted_is_set_up_again(box, ask):
    ask()
    shutil.rmtree(box.root / "code")
    box.root.chmod(0o755)
    assert ask().metadata["cold_start"] and box.root.stat().st_mode & 0o777 == 0o700


def test_unload_and_keep_model_loaded(ask, pipeline):
    ask()
    assert residents() == [f"{TEXT_MODEL}:Q8_0"] and pipeline.unload() == 1 and residents() == []
    assert not ask(job=replace(ON_THE_BOX, keep_loaded=False)).metadata["cache_hit"] and residents() == []


def test_without_keep_model_loaded_a_further_question_does_not_load_the_model_again(box, pipeline):
    outcomes = []

    def ask_twice(outcome):
        outcomes.append(outcome)
        return outcome if len(outcomes) == 2 else FRANCE

    list(pipeline.run(replace(ON_THE_BOX, keep_loaded=False), [FRANCE], Watcher(), review=ask_twice))
    assert outcomes[1].metadata["cache_hit"] and residents() == []


def test_an_upload_carries_on_is_checked_and_is_made_once(box, ask, tmp_path):
    model = shutil.copy(assets.gguf_folder() / "smollm2-Q8_0.gguf", tmp_path / "mine é $(x).gguf")
    job = Job(f"ssh:box/{model}")

    def positions(stop_after=None, breaks_at=()):
        sent = []

        def note(event):
            if getattr(event, "stage", "") == "upload":
                sent.append(event.done)
                if len(sent) in breaks_at:
                    box.clients()[0].kill()

        try:
            assert "Paris" in ask(job=job, watcher=Watcher(note, lambda: len(sent) == stop_after)).response
        except StoppedError:
            assert stop_after
        return sent

    assert positions(stop_after=5)[0] == 0
    assert positions(stop_after=5)[0] >= 16 * 2**20
    [partial] = box.root.glob("uploads/mine*.part/*.gguf")
    with partial.open("r+b") as file:
        file.write(b"harm")
    with pytest.raises(StorageError, match=r"On box: .*arrived damaged"):
        positions()
    assert positions(breaks_at=(10, 20))[0] == 0 and positions() == []
    assert ask(job=job).metadata["repository"] == str(model)


def test_a_model_of_the_boxs_own_and_one_in_the_hubs_cache_are_not_uploaded(box, ask, tmp_path, monkeypatch):
    (box.root / "models").mkdir()
    (box.root / "models" / "its-own.gguf").symlink_to(assets.gguf_folder() / "smollm2-Q8_0.gguf")
    commit = box.hub.heads[TEXT_MODEL]
    cached = tmp_path / "models--tests--smollm2-gguf"
    for folder in ("refs", "blobs", f"snapshots/{commit}"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs" / "main").write_text(commit)
    (cached / "snapshots" / commit / "smollm2-Q8_0.gguf").symlink_to(assets.gguf_folder() / "smollm2-Q8_0.gguf")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    events = []
    for name in ("local:its-own.gguf", f"hfcache:{TEXT_MODEL}/smollm2-Q8_0.gguf"):
        assert "Paris" in ask(job=Job(f"ssh:box/{name}"), watcher=Watcher(events.append)).response
    assert "upload" not in stages_of(events)


def test_the_token_goes_there_only_when_the_hub_refuses_without_it(box, ask, monkeypatch):
    setup.disconnect("box")
    box.hub.add("tests/gated", box.hub.commits[box.hub.heads[TEXT_MODEL]])
    box.hub.gated.add("tests/gated")
    gated = Job("ssh:box/tests/gated")
    with pytest.raises(HubRefusedError, match="On box: tests/gated is gated"):
        ask(job=gated)
    monkeypatch.setenv("HF_TOKEN", "hf_secret_for_tests")
    ask()
    assert box.hub.tokens == {None}
    assert "Paris" in ask(job=gated).response
    assert "hf_secret" not in str([process.environ() for process in box.processes()])


def test_the_box_says_what_a_model_is_and_pins_it(box, pipeline):
    settings = load_settings()
    target = pipeline.target_for(ON_THE_BOX, settings)
    asked = (ON_THE_BOX, settings, Watcher())
    assert (target.architecture(*asked), target.hears(*asked)) == ("llama", False)
    assert target.pinned(*asked) == f"{ON_THE_BOX.model}@{box.hub.heads[TEXT_MODEL]}:smollm2-Q8_0.gguf"


def test_a_workflow_can_only_name_a_box(box, ask):
    for job, said in (
        (Job("ssh:other/qwen3.5-4b"), "There is no machine 'other'. You have box"),
        (Job("ssh:me@127.0.0.1/qwen3.5-4b"), "There is no machine"),
        (Job("ssh:box"), "ssh:NAME/model"),
        (Job("ssh:box/ssh:box/qwen3.5-4b"), "cannot pass"),
        (Job("ssh:box/local:../settings.toml"), "inside a model folder"),
        (replace(ON_THE_BOX, run_on_modal=True), "Switch Run on Modal off"),
    ):
        with pytest.raises(InputError, match=said):
            ask(job=job)


def test_a_node_answers_about_an_image_and_a_killed_comfyui_leaves_nothing(box, tmp_path):
    setup.disconnect("box")
    comfy = Comfy(tmp_path / "base", environment={"RESIDENT_LLM_SETTINGS": os.environ["RESIDENT_LLM_SETTINGS"]})
    for path in assets.gguf_folder().iterdir():
        (comfy.models / "LLM" / path.name).symlink_to(path)
    (comfy.input / "blue.png").write_bytes(colour("blue").png)
    with comfy:
        image = {"image": {"class_type": "LoadImage", "inputs": {"image": "blue.png"}}}
        asked = {"model": "ssh:box/local:smolvlm-Q8_0.gguf", "prompt": WHAT_COLOUR, "images": ["image", 0]}
        [first], [second] = (comfy.ask(image, **asked, seed=seed) for seed in (1, 2))
        assert "blue" in first["response"].lower() and second["metadata"]["cache_hit"]
        [listed] = comfy.get("/resident_llm/hosts")["hosts"]
        assert "smolvlm" in listed["residents"][0]["model"] and comfy.residents() == []
        assert box.destination not in str(listed)
        with pytest.raises(NodeError, match="Add it to Other machines in the LLM sidebar"):
            comfy.ask(model="ssh:other/qwen3.5-4b")
        comfy.run({"unload": comfy.node("ResidentLLMUnload")})
        assert comfy.get("/resident_llm/hosts")["hosts"][0]["residents"] == []
        comfy.ask(image, **asked, seed=3)
    wait_for(lambda: not box.processes(), 20)


def test_an_update_of_the_pack_goes_there_and_the_box_fetches_its_fast_engine(box, tmp_path):
    pack, pins = copy_of_the_pack(tmp_path / "pack")
    mirror = Mirror(pins)
    mirror.publish({"ubuntu-x64.tar.gz": cpu_archive()})
    box.hub.commits |= mirror.commits
    box.hub.heads |= mirror.heads
    mirror.close()
    said = assets.run(sys.executable, pack, "run", "Hello.", "--model", ON_THE_BOX.model, "--json", env=os.environ)
    assert '"engine_version": "llama-server' in said and len(list(box.root.glob("code/*"))) == 2


@pytest.mark.full
def test_speech_is_transcribed_and_a_picture_tagged_there(there, pipeline):
    """The box installs torch for it, which takes minutes."""
    transcribe_there(there, pipeline)
    tag_there(there, pipeline)
