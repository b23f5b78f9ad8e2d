"""A real sshd on loopback, with a home of its own, and a real ssh with a configuration of its own."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import psutil

from . import assets
from .comfy import is_running, wait_for
from .ports import reserved_port

# How this machine reaches its package index, which any box has its own way to do.
_PASSED_ON = ("PIP_", "SSL_CERT_", "REQUESTS_CA_BUNDLE", "OMP_NUM_THREADS")


def make_key(path):
    path.unlink(missing_ok=True)
    assets.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path.with_suffix(".pub").read_text()


class Sshd:
    def __init__(self, folder, *lines, **variables):
        self.folder, self.home, self.port = folder, folder / "home", reserved_port()
        self.root = self.home / ".resident-llm"
        self.destination = f"{getpass.getuser()}@127.0.0.1"
        self.known_hosts = folder / "known_hosts"
        self.home.mkdir(parents=True)
        (self.home / ".bashrc").write_text("printf 'Welcome, with no line end'\n")
        (folder / "authorized_keys").write_text(make_key(folder / "key"))
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {make_key(folder / 'host_key')}")
        self._write_server_settings(lines, variables)
        self._write_client_settings()
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.process = psutil.Popen(["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
        wait_for(self._listens, 20)

    def _write_server_settings(self, lines, variables):
        own_home = Path(json.loads(os.environ.get("DEVELOPERS_PLACES", "{}")).get("HOME", "/none"))
        passed = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        passed.setdefault("PIP_CONFIG_FILE", own_home / ".config" / "pip" / "pip.conf")
        passed.setdefault("PIP_CACHE_DIR", own_home / ".cache" / "pip")
        passed |= {"HOME": self.home, "RESIDENT_LLM_RUNTIME_MIRROR": "http://127.0.0.1:9", **variables}
        settings = (
            *lines,  # the first line with a keyword counts
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder}/host_key",
            f"AuthorizedKeysFile {self.folder}/authorized_keys",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "PidFile none",
            "StrictModes no",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in passed.items()),
        )
        (self.folder / "sshd_config").write_text("\n".join(settings))

    def _write_client_settings(self):
        """ssh takes its home from the system and not from HOME, so a script on the PATH names the file."""
        settings = (
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
            f"IdentityFile {self.folder}/key",
            "IdentityAgent none",
        )
        (self.folder / "ssh_config").write_text("\n".join(settings))
        (self.folder / "bin").mkdir()
        script = self.folder / "bin" / "ssh"
        script.write_text(f'#!/bin/sh\nexec {shutil.which("ssh", path=os.defpath)} -F {self.folder}/ssh_config "$@"\n')
        script.chmod(0o755)
        self.environment = {"PATH": f"{script.parent}{os.pathsep}{os.environ['PATH']}"}

    def _listens(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def fields(self, **changes):
        """As a user would type them."""
        return {"destination": self.destination, "port": self.port, **changes}

    def processes(self):
        """All that run on the box, even if they have lost their parent."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home) and is_running(process):
                    found.append(process)
        return found

    def clients(self, parent=None):
        children = psutil.Process(parent).children()
        return [child for child in children if is_running(child) and f"{self.folder}/ssh_config" in child.cmdline()]

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()


def system_python():
    """The one that the test environment was made from."""
    return str(Path(sys.base_prefix, "bin", "python3"))
