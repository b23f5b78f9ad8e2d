"""Real MCP servers, through the real SDK."""

import contextlib
import json
import subprocess
import sys

import psutil
import pytest
import requests
from support import assets, mcp_studio
from support.comfy import is_running, wait_for
from support.mcp_server import KEY
from support.ports import reserved_port
from support.samples import write_files

from resident_llm.core import limits
from resident_llm.core.errors import (
    EngineUnavailableError,
    InputError,
    LLMError,
    SettingsError,
    StoppedError,
    ToolError,
)
from resident_llm.core.options import ToolOptions
from resident_llm.core.settings import load_settings, settings_path
from resident_llm.core.values import ToolCall
from resident_llm.core.watcher import Watcher
from resident_llm.tools import mcp_setup
from resident_llm.tools.installed import ComfyFolders
from resident_llm.tools.toolbox import Toolbox


@pytest.fixture
def log(tmp_path, home):
    set_up(mcp_studio.table(tmp_path / "log"))
    yield tmp_path / "log"
    started = psutil.Process().children(recursive=True)
    assert not [child for child in started if is_running(child) and child.cmdline() == mcp_studio.PROGRAM]


def set_up(text):
    write_files(settings_path().parent, {settings_path().name: text.encode()})


@contextlib.contextmanager
def opened(*names, watcher=Watcher()):
    options = ToolOptions(tuple(name if name == "loras" else f"studio/{name}" for name in names))
    with Toolbox.opened(options, ComfyFolders.of(settings_path().parent, {}), watcher) as toolbox:
        yield lambda name, **arguments: toolbox.run(ToolCall(name, json.dumps(arguments)), toolbox.offered(()))


def test_results_errors_and_calls_that_never_reach_the_server(log):
    with opened("paint_price", "artist_room") as call:
        assert call("paint_price", colour="Ochre") == ("13 crowns", False)
        assert json.loads(call("artist_room", artist="Aiko", building=None).text) == {"room": 127}
        assert "There are mirela" in call("artist_room", artist="nobody").text
        for refused, said in (
            (call("paint_price", colour=3), "3 is not of type 'string'"),
            (call("paint_price"), "'colour' is a required property"),
            (call("artist_room", artist="Aiko", building=3), "building"),
            (
                call("delete_everything"),
                "There is no tool delete_everything. There are only: paint_price, artist_room.",
            ),
            (call("repeat", text="a"), "There is no tool repeat"),
        ):
            assert refused.is_error and said in refused.text
    assert mcp_studio.calls(log) == ["paint_price"]


def test_a_workflow_cannot_use_what_the_owner_has_not_allowed(log):
    for name, said in (("delete_everything", "may not use the tool studio/delete_everything"), ("*", "may not use")):
        with pytest.raises(InputError, match=said), opened(name):
            pass
    set_up(mcp_studio.table(log, tools=["gone"]))
    with pytest.raises(ToolError, match=r"has no tool gone\. It has paint_price"), opened("gone"):
        pass


def test_a_server_gets_only_its_own_keys_and_none_comes_back(log, monkeypatch):
    monkeypatch.setenv("SOMEBODY_ELSES_KEY", "another-made-up-key")
    set_up(mcp_studio.table(log, env={"STUDIO_API_KEY": KEY}))
    with opened("environment") as call:
        text = call("environment").text
    assert "'STUDIO_API_KEY': '[key]'" in text and str(log) in text and "another-made-up-key" not in text
    assert text.startswith("[The tool's image is left out")


@pytest.mark.parametrize(
    ("name", "arguments", "seconds", "said"),
    [
        ("misbehave", {"how": "hang"}, 1, "did not answer misbehave within 1 s, and was ended"),
        ("misbehave", {"how": "die"}, 60, "broke off during misbehave.*the disk is on fire"),
        ("misbehave", {"how": "flood"}, 200, "studio takes more memory than the limit"),
        ("repeat", {"text": "ab", "times": 600_000}, 60, "1,200,000 characters, over the limit"),
    ],
    ids=["hangs", "dies", "floods", "says too much"],
)
def test_a_broken_server_gives_a_clear_error(log, name, arguments, seconds, said):
    set_up(mcp_studio.table(log, seconds=seconds))
    with pytest.raises(ToolError, match=said), opened(name) as call:
        call(name, **arguments)


def test_a_server_cannot_ask_the_model_for_anything(log):
    with pytest.raises(ToolError, match="broke off during misbehave"), opened("misbehave") as call:
        call("misbehave", how="ask the model")


@pytest.mark.skipif(sys.platform == "win32", reason="it starts its program through a POSIX shell")
@pytest.mark.parametrize("is_broken_off", [False, True])
def test_no_child_of_a_server_outlives_the_run(log, is_broken_off):
    with contextlib.suppress(ToolError), opened("open_browser", "misbehave") as call:
        child = psutil.Process(int(call("open_browser").text))
        assert is_running(child)
        if is_broken_off:
            call("misbehave", how="die")
    wait_for(lambda: not is_running(child), 10)


def test_stop_ends_a_call_and_its_server(log):
    with pytest.raises(StoppedError), opened("misbehave", watcher=Watcher(stopped=log.exists)) as call:
        call("misbehave", how="hang")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("no-such-program --flag", "its program, no-such-program, was not found"),
        (f"""{sys.executable} -c "raise SystemExit('a token is needed')" """, "did not start.*a token is needed"),
        (
            json.dumps({"command": sys.executable, "args": ["-c", "import time; time.sleep(600)"]}),
            "did not answer within 3 s of its start",
        ),
        (f"http://127.0.0.1:{reserved_port()}/mcp", "could not be reached"),
        ('{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}', "exactly one server"),
        ('{"command": "a"', "not valid JSON"),
        ('{"command": "a", "env": {"PORT": 1}}', "env must be a table of texts"),
        ("", "whole command"),
    ],
    ids=["missing", "ends", "silent", "off", "two", "cut", "misfit", "blank"],
)
def test_a_server_that_does_not_work_is_not_added(home, monkeypatch, typed, said):
    if "sleep" in typed:
        monkeypatch.setattr(limits, "TOOL_START_SECONDS", 3)
    with pytest.raises(LLMError, match=said):
        mcp_setup.add("it", typed, Watcher())
    assert not load_settings().mcp


def test_over_http_with_a_key_from_pasted_json_and_nothing_allowed_at_first(home):
    url = f"http://127.0.0.1:{(port := reserved_port())}/mcp"
    server = subprocess.Popen([*mcp_studio.PROGRAM, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_up():
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(url, proxies={"http": ""}).status_code

    try:
        wait_for(is_up)
        with pytest.raises(ToolError, match=r"refused the key \(HTTP 401\)"):
            mcp_setup.add("studio", url, Watcher())
        entry = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {KEY}"}, "tools": ["paint_price"]}
        tools = mcp_setup.add("studio", f'"theirs": {json.dumps(entry, indent=2)},', Watcher())
        assert "paint_price" in [tool.name for tool in tools] and not load_settings().mcp["studio"].tools
        mcp_setup.allow("studio", ["paint_price"])
        with opened("paint_price") as call:
            assert call("paint_price", colour="umber").text == "19 crowns"
    finally:
        server.kill()
        server.wait()
    assert KEY not in repr(load_settings())
    mcp_setup.remove("studio")
    assert not load_settings().mcp


def test_beside_another_packs_older_sdk_the_command_that_is_shown_makes_servers_work(log, tmp_path, monkeypatch):
    older = ("mcp==1.12.*", "pydantic==2.10.*")
    theirs = assets.built("mcp-1.12", lambda folder: assets.uv_install("--target", folder, *older))
    monkeypatch.setenv("PYTHONPATH", str(theirs))
    with pytest.raises(EngineUnavailableError, match="folder of its own") as refusal, opened("paint_price"):
        pass
    with opened("loras") as call:
        assert call("loras").text == "There are no LoRAs."
    assets.run(str(refusal.value).partition("try again: ")[2], shell=True)
    with opened("paint_price") as call:
        assert call("paint_price", colour="Ochre").text == "13 crowns"


@pytest.mark.parametrize(
    ("text", "said"),
    [("mcp = 1", "a table for each server"), ("[mcp.a]", "url or command must"), ("[mcp.a]\nurl = 'b'", "with http")],
)
def test_a_wrong_table_is_named(home, text, said):
    set_up(text)
    with pytest.raises(SettingsError, match=said):
        load_settings()
