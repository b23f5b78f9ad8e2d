"""Adding a box, and each way in which reaching one fails, with the real ssh's own messages."""

import socket
import subprocess
import sys
import threading

import pytest
from support import ROOT, assets
from support.command_line import cli
from support.sshd import Sshd, make_key, system_python

from resident_llm.core.errors import EngineUnavailableError, InputError, LLMError, RemoteError, UnknownHostError
from resident_llm.core.settings import OwnBox, load_settings, settings_path
from resident_llm.core.watcher import Watcher
from resident_llm.targets.ssh import link, packages, program, setup
from resident_llm.targets.ssh.links import linked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sshd is Debian's")


@pytest.fixture
def start(tmp_path, home, monkeypatch):
    started = []

    def start(*lines, **variables):
        started.append(Sshd(tmp_path / "ssh", *lines, **variables))
        monkeypatch.setenv("PATH", started[0].environment["PATH"])
        return started[0]

    yield start
    setup.disconnect("box")
    for server in started:
        server.close()


def look(server, **changes):
    return setup.look_at("box", setup.drafted("box", server.fields(**changes)), Watcher())


def set_up(server, **changes):
    setup.add("box", setup.drafted("box", server.fields(**changes)))
    with linked("box", load_settings(), Watcher()):
        pass


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_a_look_changes_nothing_there(start):
    server = start()
    assert look(server, python=system_python()).startswith("It runs Linux with Python 3.")
    assert not server.root.exists()


def test_an_unknown_key_is_trusted_only_as_it_was_shown(start):
    server = start()
    server.known_hosts.write_text("")
    box = setup.drafted("box", server.fields(python=system_python()))
    with pytest.raises(UnknownHostError, match=r"never met box, so nothing was sent.*hosts check box"):
        set_up(server)
    shown = setup.host_key("box", box)
    assert shown.split()[1] in assets.run("ssh-keygen", "-l", "-f", server.folder / "host_key.pub")
    with pytest.raises(RemoteError, match="another key than the one that you were shown"):
        setup.trust("box", box, "ssh-ed25519 SHA256:another")
    assert not server.known_hosts.read_text()
    setup.trust("box", box, shown)
    assert "It runs" in setup.look_at("box", box, Watcher())


def test_a_changed_key_is_refused_and_cannot_be_trusted_by_a_click(start, tmp_path):
    server = start()
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {make_key(tmp_path / 'other')}")
    box = setup.drafted("box", server.fields())
    setup.trust("box", box, setup.host_key("box", box))
    with pytest.raises(RemoteError, match=rf'another host key.*ssh-keygen -R "\[127.0.0.1\]:{server.port}"'):
        look(server)


def test_a_login_that_wants_a_password(start):
    with pytest.raises(RemoteError, match=r"takes only a password.*authorized_keys"):
        look(start("PubkeyAuthentication no", "PasswordAuthentication yes"))


def test_keys_that_do_not_serve(start, tmp_path):
    server = start("PasswordAuthentication yes")
    moved = (server.folder / "key").rename(tmp_path / "my key")
    (server.folder / "key.pub").unlink()
    with pytest.raises(RemoteError, match="accepted none of your SSH keys"):
        look(server)
    with pytest.raises(RemoteError, match="key file for box does not exist"):  # any more
        setup.look_at("box", OwnBox(**server.fields(identity_file=str(tmp_path / "none"))), Watcher())
    assert "It runs" in look(server, identity_file=str(moved), python=system_python())
    moved.chmod(0o644)
    with pytest.raises(RemoteError, match="others can read it"):
        look(server, identity_file=str(moved))


def test_a_machine_that_is_off_and_no_ssh_here(start, monkeypatch):
    server = start()
    server.close()
    with pytest.raises(RemoteError, match=r"does not answer at 127\.0\.0\.1.*switched on"):
        look(server)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(EngineUnavailableError, match="Optional features"):
        look(server)


def test_python_is_looked_for_and_its_name_is_never_expanded(start, tmp_path):
    (tmp_path / "path").mkdir()
    (tmp_path / "path" / "sh").symlink_to("/bin/sh")
    server = start(PATH=tmp_path / "path")
    with pytest.raises(RemoteError, match=r"is not Python 3\.10 or newer"):
        look(server, python=f"$(: > {tmp_path}/expanded); `: > {tmp_path}/expanded`")
    assert not (tmp_path / "expanded").exists()
    script(tmp_path / "path" / "python3", "exit 1")  # as one that is too old does
    (server.home / "miniforge3" / "bin").mkdir(parents=True)
    (server.home / "miniforge3" / "bin" / "python").symlink_to(system_python())
    assert "It runs" in look(server) and "It runs" in look(server, python="~/miniforge3/bin/python")


def test_a_python_that_can_run_transformers_is_preferred(tmp_path):
    older = f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 10); exec(sys.argv[-1])" "$@"\n'
    (tmp_path / "python3").write_text(older)
    (tmp_path / "python3").chmod(0o755)
    (tmp_path / "sh").symlink_to("/bin/sh")

    def chosen():
        opening = "\nimport sys; print(sys.version_info[:2])\n.\n"
        words = program._START.replace("/opt/", "/none/").replace("/usr/local/", "/none/")
        own = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
        return subprocess.check_output(words, shell=True, text=True, input=opening, env=own).splitlines()[-1]

    assert chosen() == "(3, 10)"
    (tmp_path / "python3.12").symlink_to(sys.executable)
    assert chosen() == str(sys.version_info[:2])


def test_a_login_script_that_takes_over_is_sent_nothing(start, monkeypatch):
    server = start("ForceCommand /bin/sh -c '. ~/.bashrc; eval \"$SSH_ORIGINAL_COMMAND\"'")  # whatever our shell is
    monkeypatch.setattr(link, "SILENCE_SECONDS", 5)
    (server.home / ".bashrc").write_text("exec cat > ~/taken\n")
    with pytest.raises(RemoteError, match="login script there may be waiting"):
        look(server)
    assert (server.home / "taken").read_text() == ""
    monkeypatch.setattr(link, "SILENCE_SECONDS", 60)
    (server.home / ".bashrc").write_text("echo Your password has expired.; exit 1\n")
    with pytest.raises(RemoteError, match="It said: Your password has expired"):
        look(server)


def test_a_full_disk(start, tmp_path):
    cramped = script(tmp_path / "python", f'ulimit -f 8; exec {system_python()} "$@"')
    with pytest.raises(RemoteError, match=r"box could not be set up.*is full. Free some space there"):
        set_up(start(), python=cramped)


def test_a_python_without_pip_gets_ours_and_no_way_to_pypi_is_said(start, tmp_path):
    """Debian's own Python has no ensurepip."""
    hiding = "import sys; sys.modules['ensurepip'] = None"
    without_pip = script(tmp_path / "python", f'for last do :; done; exec {system_python()} -c "{hiding}\n$last"')
    server = start(PIP_INDEX_URL="http://127.0.0.1:9", PIP_RETRIES=0)
    with pytest.raises(RemoteError, match=r"Check that it can reach PyPI.*No matching distribution"):
        set_up(server, python=without_pip)
    assert not list(server.root.glob("python*/lib/*/site-packages/pip-*.dist-info"))


def test_the_commands(start):
    server = start()
    server.known_hosts.write_text("")
    words = ("hosts", "add", "box", server.destination, "--port", server.port, "--python", system_python())
    assert "was not trusted" in cli(*words, status=1) and not load_settings().hosts
    added = subprocess.run([sys.executable, ROOT, *map(str, words)], input="yes\n", capture_output=True, text=True)
    assert "ssh:box/MODEL" in added.stdout and "SHA256:" in added.stderr
    assert load_settings().hosts["box"] == OwnBox(**server.fields(python=system_python()))
    assert "already" in cli(*words, status=1)
    assert "Removed box" in cli("hosts", "remove", "box") and not load_settings().hosts
    assert "There is no machine 'box'" in cli("hosts", "check", "box", status=1)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" me@studio.local ", {"destination": "me@studio.local"}),
        ("me@192.0.2.7:2222", {"destination": "me@192.0.2.7", "port": 2222}),
        ("me@fe80::1", {"destination": "me@fe80::1"}),
        ("ssh -p 2222 root@box -L 8080:localhost:8080", {"destination": "root@box", "port": 2222}),
        ("ssh.exe -p2222 -l me box", {"destination": "me@box", "port": 2222}),
        ("ssh://root@box:2222", {"destination": "root@box", "port": 2222}),
    ],
)
def test_an_address_as_people_paste_it(home, typed, expected):
    assert setup.drafted("box", {"destination": typed}) == OwnBox(**expected)


def test_the_public_half_of_a_key_is_named_as_that(start, tmp_path):
    server = start()
    (server.folder / "authorized_keys").write_text("")
    make_key(tmp_path / "mine")
    with pytest.raises(RemoteError, match="the public half of your key"):
        look(server, identity_file=str(tmp_path / "mine.pub"))


def test_a_port_that_hangs_up_is_explained(start):
    server = start()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: listener.accept()[0].close(), daemon=True).start()
        with pytest.raises(RemoteError, match="hung up before SSH began") as failure:
            look(server, port=listener.getsockname()[1])
    assert "kex" not in str(failure.value)


def test_a_key_file_in_a_pasted_line_keeps_its_place(home, tmp_path, monkeypatch):
    (tmp_path / "my key").touch()
    monkeypatch.chdir(tmp_path)
    assert setup.drafted("box", {"destination": 'ssh me@box -i "my key"'}).identity_file == str(tmp_path / "my key")


@pytest.mark.parametrize("typed", ["", "-oProxyCommand=x", "a b", "me@$(x)", "a;b", "a -p x", "a -i none", '"a'])
def test_an_address_that_could_be_more_than_one(home, typed):
    with pytest.raises(LLMError, match=r"user@machine|port must be|does not exist"):
        setup.drafted("box", {"destination": typed})


def test_a_wrong_table_in_the_settings_is_named(home):
    settings_path().parent.mkdir()
    for text, said in (("hosts = 1", "a table for each"), ("[hosts.a]\ndestination = 'b'\nuser = 'c'", "user is not")):
        settings_path().write_text(text)
        with pytest.raises(LLMError, match=said):
            load_settings()


def test_a_box_gets_what_the_pack_itself_requires():
    ours = (ROOT / "requirements.txt").read_text().splitlines()
    assert set(packages.FOR_THE_WORKER) <= set(ours)
    for line in (line for lines in packages.FOR_AN_ENGINE.values() for line in lines):
        assert line in ours or line.partition(">=")[0] in ours


@pytest.mark.parametrize(("cuda", "torch"), [((12, 4), "torch<2.11"), ((13, 0), "torch"), ((0, 0), "torch")])
def test_a_box_gets_a_torch_that_its_driver_can_run(cuda, torch):
    assert torch in packages.for_the_driver(packages.FOR_AN_ENGINE["transformers"], cuda)


def test_runpods_terminal_address_says_which_one_to_take(home):
    with pytest.raises(InputError, match="SSH over exposed TCP"):
        setup.drafted("pod", {"destination": "ssh abc-123@ssh.runpod.io"})
