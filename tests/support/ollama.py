"""A real Ollama, from conda-forge, with our GGUFs imported."""

import contextlib
import os
import subprocess

import psutil
import requests

from . import assets
from .comfy import wait_for
from .ports import reserved_port


def program():
    return assets.conda("ollama", "ollama=0.24.*=cpu*") / "bin" / "ollama"


class Ollama:
    def __init__(self, home, **variables):
        self.program, self.home, self.host = program(), home, f"127.0.0.1:{reserved_port()}"
        self.url = f"http://{self.host}"
        own = {"HOME": str(home), "OLLAMA_HOST": self.host, "OLLAMA_NO_CLOUD": "1"}
        self.environment = {**os.environ, **own, "OLLAMA_MODELS": str(home / ".ollama" / "models"), **variables}

    def __enter__(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen([self.program, "serve"], env=self.environment, **quiet)
        wait_for(lambda: subprocess.run([self.program, "list"], env=self.environment, capture_output=True).stdout)
        return self

    def __exit__(self, *error):
        for process in [*self.process.children(recursive=True), self.process]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()

    def create(self, name, *files, more=""):
        if threads := os.environ.get("OMP_NUM_THREADS"):  # beside another test, more would crawl
            more += f"\nPARAMETER num_thread {threads}\n"
        (self.home / "Modelfile").write_text("".join(f"FROM {file}\n" for file in files) + more)
        assets.run(self.program, "create", name, "-f", self.home / "Modelfile", env=self.environment)

    def loaded(self):
        return {entry["name"]: entry for entry in requests.get(f"{self.url}/api/ps").json()["models"]}

    def load(self, name, **fields):
        """As another of the user's programs would."""
        requests.post(f"{self.url}/api/generate", json={"model": name, **fields}).raise_for_status()

    def empty(self):
        for name in self.loaded():
            self.load(name, keep_alive=0)
        wait_for(lambda: not self.loaded())
