"""Downloads against a Hub that drops connections, lies, stalls and dies."""

import contextlib
import hashlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT
from support.comfy import wait_for
from support.hub import Hub
from support.samples import gguf_file, model_files, request, write_files

from resident_llm.core.errors import HubError, HubUnreachableError, LLMError, StoppedError, StorageError
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_resolver import Resolver
from resident_llm.llm_staging import missing_files, stage, verify
from resident_llm.models.references import OnHub
from resident_llm.models.sources import segments

FILES = model_files(2_000_000)
WEIGHTS, MB = "model.safetensors", 2**20
GGUF = gguf_file() + FILES[WEIGHTS]


def resolved(home):
    return next(Resolver(Folders(home), Watcher()).profiles(OnHub("a/b"), ModelOptions())).snapshot


@pytest.fixture
def snapshot(hub, home):
    hub.add("a/b", FILES)
    found = resolved(home)
    hub.requests.clear()
    return found


def staged(snapshot):
    return {path.name: path.read_bytes() for path in snapshot.folder.iterdir() if not path.name.startswith(".")}


def pull(*before):
    return subprocess.Popen([*before, sys.executable, ROOT, "models", "pull", "a/g"], stderr=subprocess.PIPE, text=True)


def test_stages_with_byte_progress_and_then_asks_nothing(hub, snapshot, home):
    events = []
    stage(snapshot, Watcher(events.append))
    assert staged(snapshot) == FILES
    progress = [event.done for event in events]
    assert progress == sorted(progress) and len(progress) > 10 and progress[-1] == events[-1].total == snapshot.size
    hub.requests.clear()
    stage(resolved(home), Watcher())
    assert hub.requests == []


def test_records_carry_a_version_and_no_token(snapshot, home):
    stage(snapshot, Watcher())
    for path in (snapshot.folder / ".manifest.json", snapshot.folder.parent / "pins.json"):
        assert json.loads(path.read_text())["format"] == 1 and "hf_secret" not in path.read_text()
    path.write_text('{"format": 2}')
    with pytest.raises(StorageError, match="newer Resident LLM"):
        resolved(home)


def test_dropped_connections_carry_on_inside_the_file(hub, snapshot):
    hub.drop_after = MB
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES
    assert hub.downloads(WEIGHTS) == [0, MB, 2 * MB, 3 * MB]


def test_429_and_5xx_are_retried_but_not_for_ever(hub, snapshot, home):
    hub.fail_with = [503] * 50
    with pytest.raises(HubUnreachableError, match=r"keeps failing .*HTTP 503"):
        stage(snapshot, Watcher())
    hub.fail_with = [429, 500, 503]
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES
    hub.fail_with = [429, 502]
    assert resolved(home / "another").commit == snapshot.commit


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_stop_in_a_stalled_download_resumes_later(hub, snapshot, ignores_ranges):
    hub.stall_after, partial = MB, snapshot.folder / f"{WEIGHTS}.part"
    done = [0]
    with pytest.raises(StoppedError):
        stage(snapshot, Watcher(lambda event: done.append(event.done), lambda: done[-1] > MB))
    assert partial.stat().st_size == MB and [file.name for file in missing_files(snapshot)] == [WEIGHTS]
    hub.stall_after, hub.ignores_ranges = None, ignores_ranges
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES and hub.downloads(WEIGHTS) == [0, MB]


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", MB // 4)


@pytest.mark.parametrize(
    "fault", [{}, {"drop_after": MB // 2}, {"fail_with": [500, 429]}, {"ignores_ranges": True}], ids=str
)
def test_a_large_file_comes_over_several_connections(hub, snapshot, short_segments, fault):
    vars(hub).update(fault)
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES
    assert set(hub.downloads(WEIGHTS)) == ({0} if hub.ignores_ranges else set(range(0, len(FILES[WEIGHTS]), MB // 4)))


def test_stretches_are_fetched_at_once_and_stop_ends_them_all(hub, snapshot, short_segments):
    hub.stall_after = 1000
    with pytest.raises(StoppedError):
        stage(snapshot, Watcher(stopped=lambda: len(set(hub.downloads(WEIGHTS))) == segments.CONNECTIONS))
    wait_for(lambda: not any(thread.name == "resident-llm-fetch" for thread in threading.enumerate()))


def test_a_refusal_near_the_end_keeps_what_has_arrived(hub, snapshot, short_segments):
    hub.refuses_from = 3 * MB
    with pytest.raises(HubError, match="HTTP 403"):
        stage(snapshot, Watcher())
    assert staged(snapshot)[f"{WEIGHTS}.part"] == FILES[WEIGHTS][: 3 * MB]
    hub.refuses_from, hub.requests = None, []
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES
    # One request resolves the file. A refused one of the first run may reach the server even later than that.
    assert [start for start in hub.downloads(WEIGHTS) if start < 3 * MB] == [0]


def test_a_file_is_resolved_once_and_again_when_its_address_expires(hub, snapshot, short_segments):
    with contextlib.closing(Hub()) as store:
        store.commits, store.heads, hub.store = hub.commits, hub.heads, store
        stage(snapshot, Watcher())
        assert len(hub.downloads(WEIGHTS)) == 1 and len(store.downloads(WEIGHTS)) > 10 and store.tokens == {None}

        def expire(event):
            store.signature = int(getattr(event, "done", 0) > 200_000)

        (snapshot.folder / WEIGHTS).unlink()
        stage(snapshot, Watcher(expire))
        assert 2 < len(hub.downloads(WEIGHTS)) <= 2 + segments.CONNECTIONS
    assert staged(snapshot) == FILES


def test_an_invalid_token_is_named_and_a_public_model_still_loads(hub, home, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_revoked_long_ago")
    hub.add("a/b", FILES)
    events = []
    found = next(Resolver(Folders(home), Watcher(events.append)).profiles(OnHub("a/b"), ModelOptions())).snapshot
    stage(found, Watcher())
    assert staged(found) == FILES and "token is invalid" in str(events)
    with pytest.raises(HubError, match=r"token is invalid or has expired.*HF_TOKEN"):
        next(Resolver(Folders(home), Watcher()).profiles(OnHub("a/private"), ModelOptions()))


def test_a_token_that_is_switched_off_is_never_sent(hub, home, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    hub.add("a/b", FILES)
    hub.gated.add("a/b")
    with pytest.raises(HubError, match=r"gated.*unset HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        resolved(home)
    assert hub.tokens == {None}


def test_the_hubs_rate_limit_is_waited_out(hub, snapshot):
    hub.fail_with, hub.failure_headers = [429], {"RateLimit": '"resolvers";r=0;t=57'}
    waits, events = [], []

    class Hurried(Watcher):
        sleep = staticmethod(waits.append)

    stage(snapshot, Hurried(events.append))
    assert waits == [57] and "rate limit, for 57 s" in str(events) and staged(snapshot) == FILES


def test_a_listing_of_several_pages_is_read_from_the_same_server(hub, home):
    hub.add("a/b", FILES)
    hub.page_size = 1
    assert {file.name for file in resolved(home).files} == set(FILES)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_serves_listing_and_downloading_alike(hub, home, tmp_path, monkeypatch, variable):
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with contextlib.closing(Hub(tmp_path / "server.pem")) as private:
        private.add("a/b", FILES)
        monkeypatch.setenv("HF_ENDPOINT", private.url)
        with pytest.raises(HubError, match=r"certificate of .* is not trusted"):
            resolved(home)
        monkeypatch.setenv(variable, str(tmp_path / "authority.pem"))
        stage(snapshot := resolved(home), Watcher())
    assert staged(snapshot) == FILES


def test_a_damaged_partial_file_is_fetched_again(snapshot):
    write_files(snapshot.folder, {f"{WEIGHTS}.part": bytes(MB)})
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES


def test_a_wrong_hash_leaves_nothing(hub, snapshot):
    hub.tamper = lambda name, data: data[:-1] + b"!" if name == WEIGHTS else data
    with pytest.raises(HubError, match="wrong hash"):
        stage(snapshot, Watcher())
    assert set(staged(snapshot)) == set(FILES) - {WEIGHTS}


@pytest.mark.parametrize("fault", ["listed larger", "listed smaller", "sent shorter", "sent longer", "killed"])
def test_no_incomplete_model_is_ever_loaded(hub, scripted, pipeline, home, fault):
    hub.add("a/b", FILES)
    if fault.startswith("listed"):
        hub.listed_sizes[WEIGHTS] = len(FILES[WEIGHTS]) + (9 if "larger" in fault else -9)
    elif fault.startswith("sent"):
        hub.tamper = lambda name, data: data if name != WEIGHTS else data[:-9] if "shorter" in fault else data + b"more"
    else:
        hub.stall_after = MB
    watcher = Watcher(stopped=lambda: hub.stalled.is_set() and hub.close())  # the Hub dies, and nobody presses Stop
    for _ in range(2):
        with pytest.raises(LLMError):
            pipeline.answer(Job("a/b"), [request("?")], watcher)
    assert pipeline.manager.residents() == [] and not list(home.rglob(WEIGHTS))


def test_a_killed_download_resumes_and_two_processes_share_it(hub, home):
    hub.add("a/g", {"m.gguf": GGUF})
    hub.stall_after = MB
    with pull() as first:
        wait_for(lambda: any(path.stat().st_size == MB for path in home.rglob("*.part")))
        first.kill()
    hub.stall_after = None
    hub.requests.clear()
    for process in [pull(), pull()]:
        assert "Error" not in process.communicate()[1] and process.returncode == 0
    assert [path.read_bytes() for path in home.rglob("m.gguf*")] == [GGUF]
    assert hub.downloads("m.gguf") == [MB]


def test_threads_share_one_download(hub, snapshot):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: stage(snapshot, Watcher()), range(4)))
    assert staged(snapshot) == FILES and hub.downloads(WEIGHTS) == [0]


@pytest.mark.skipif(sys.platform == "win32", reason="uses ulimit")
def test_running_out_of_disk_is_a_clear_error_and_what_arrived_is_kept(hub, home):
    hub.add("a/g", {"m.gguf": GGUF})
    message = pull("/bin/sh", "-c", 'ulimit -f 2000; exec "$@"', "sh").communicate()[1]
    assert "ran out of room" in message and "Traceback" not in message
    assert [path.name for path in home.rglob("m.gguf*")] == ["m.gguf.part"]


def test_a_changed_file_is_noticed_and_verify_finds_silent_damage(hub, snapshot):
    import os

    stage(snapshot, Watcher())
    path = snapshot.folder / WEIGHTS
    path.write_bytes(FILES[WEIGHTS][:-5])
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES and verify(snapshot.folder, Watcher()) == []
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verify(snapshot.folder, Watcher()) == [WEIGHTS]
    stage(snapshot, Watcher())
    assert staged(snapshot) == FILES


def fill_cache(tmp_path, home):
    import huggingface_hub

    commit, folder = resolved(home / "scratch").commit, tmp_path / "hf-cache" / "models--a--b"
    write_files(folder, {"refs/main": commit.encode()})
    (folder / "snapshots" / commit).mkdir(parents=True)
    for name, data in FILES.items():
        write_files(folder / "blobs", {(digest := hashlib.sha256(data).hexdigest()): data})
        (folder / "snapshots" / commit / name).symlink_to(f"../../blobs/{digest}")
    assert huggingface_hub.try_to_load_from_cache("a/b", WEIGHTS, cache_dir=folder.parent)
    return folder / "snapshots" / commit


@pytest.mark.parametrize("offline", ["no", "by setting", "by cable"])
def test_the_users_cache_is_reused_even_offline(hub, home, tmp_path, monkeypatch, offline):
    hub.add("a/b", FILES)
    fill_cache(tmp_path, home)
    hub.requests.clear()
    if offline == "by setting":
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if offline == "by cable":
        hub.close()
    stage(snapshot := resolved(home), Watcher())
    assert staged(snapshot) == FILES
    assert hub.downloads(WEIGHTS) == [] and (offline == "no" or hub.requests == [])


def test_a_damaged_file_in_the_users_cache_is_neither_used_nor_touched(hub, home, tmp_path):
    hub.add("a/b", FILES)
    cached, damaged = fill_cache(tmp_path, home) / WEIGHTS, FILES[WEIGHTS][:-1] + b"!"
    cached.write_bytes(damaged)
    stage(snapshot := resolved(home), Watcher())
    assert staged(snapshot) == FILES and cached.read_bytes() == damaged


def test_a_staged_model_runs_with_the_hub_gone(hub, scripted, pipeline, monkeypatch):
    hub.add("a/b", FILES)
    pipeline.answer(Job("a/b", keep_loaded=False), [request("?")], Watcher())
    hub.requests.clear()
    assert "hello" in pipeline.answer(Job("a/b"), [request("hello")], Watcher())[0].response
    assert hub.requests == []
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(HubUnreachableError, match="HF_HUB_OFFLINE"):
        pipeline.answer(Job("a/other"), [request("?")], Watcher())
