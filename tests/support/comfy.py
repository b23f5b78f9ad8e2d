"""A real ComfyUI in a process of its own, driven over its HTTP API."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests

from . import ROOT, assets
from .ports import reserved_port

# Only some suites install these, so a ComfyUI has them only if its test asks.
EXTRA_ENGINES = {name: os.environ.get(name, "") for name in ("RESIDENT_LLM_MLX_PYTHON", "RESIDENT_LLM_VLLM_PYTHON")}


def wait_for(condition, seconds=120, pause=0.02):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(pause)
    return result


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class NodeError(Exception):
    pass


class Comfy:
    def __init__(
        self, base, *arguments, pack=ROOT, python=(sys.executable,), environment=None, folder_name="Resident LLM-v1.0"
    ):
        self.base, self.input, self.models = base, base / "input", base / "models"
        self._command, self._environment = (
            [*python, "-X", "utf8", assets.comfyui() / "main.py", *arguments],
            environment or {},
        )
        for folder in ("custom_nodes", "user", "input", "models/LLM"):
            (base / folder).mkdir(parents=True, exist_ok=True)
        if pack:
            (base / "custom_nodes" / folder_name).symlink_to(pack, target_is_directory=True)
        shutil.copy(Path(__file__).with_name("probe_nodes.py"), base / "custom_nodes")
        shutil.copy(assets.CAT, self.input)
        self.http = requests.Session()
        self.http.trust_env = False

    def start(self):
        port = reserved_port()
        self.url = f"http://127.0.0.1:{port}"
        flags = ["--cpu", "--listen", "127.0.0.1", "--port", port, "--disable-api-nodes", "--disable-auto-launch"]
        flags += ["--base-directory", self.base, "--database-url", f"sqlite:///{self.base}/db.sqlite"]
        own = {"RESIDENT_LLM_HOME": str(assets.HOME), "RESIDENT_LLM_SETTINGS": str(self.base / "settings.toml")}
        own |= dict.fromkeys(EXTRA_ENGINES, "")
        with (self.base / "log.txt").open("ab") as log:
            command = list(map(str, self._command + flags))
            is_wine = command[0] == "wine"  # Python does not start there with a plain file as its output
            self.process = psutil.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if is_wine else log,
                stderr=subprocess.STDOUT,
                cwd=self.base,
                env={**os.environ, **own, **self._environment},
            )
            if is_wine:
                subprocess.Popen(["cat"], stdin=self.process.stdout, stdout=log)
        self.nodes = wait_for(self._object_info, 600)
        if (code := self.base / "owner-code").exists():  # as a program of the owner's does; not without the pack
            self.http.headers["X-Resident-LLM-Owner"] = code.read_text()
        return self

    def _object_info(self):
        assert self.process.poll() is None, self.log
        try:
            return self.get("/object_info")
        except requests.ConnectionError:
            return None

    def kill(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()

    @property
    def log(self):
        return (self.base / "log.txt").read_text("utf-8", "replace")

    def get(self, path):
        return self.http.get(self.url + path, timeout=120).json()

    def post(self, path, body=None, **options):
        return self.http.post(self.url + path, json=body or {}, timeout=300, **options)

    def node(self, kind, **inputs):
        """With every widget at its default, as when it is dropped on the canvas."""
        defaults = {}
        for name, (form, *more) in self.nodes[kind]["input"].get("required", {}).items():
            details = more[0] if more else {}
            choices = form if isinstance(form, list) else details.get("options")
            if "default" in details or choices:
                defaults[name] = details["default"] if "default" in details else choices[0]
        return {"class_type": kind, "inputs": {**defaults, **inputs}}

    def generate(self, **inputs):
        return self.node(
            "ResidentLLMGenerate",
            **{
                "model": "local:smollm2-Q8_0.gguf",
                "prompt": "Write one sentence about a lighthouse.",
                "temperature": 0,
                "max_new_tokens": 24,
                **inputs,
            },
        )

    def queue(self, graph):
        reply = self.post("/prompt", {"prompt": graph})
        assert reply.ok and not reply.json()["node_errors"], reply.text
        return reply.json()["prompt_id"]

    def queue_together(self, graphs):
        """As the page queues a batch of runs."""
        self.post("/resident_llm/queueing", {"is_under_way": True})
        prompt_ids = [self.queue(graph) for graph in graphs]
        self.post("/resident_llm/queueing", {"is_under_way": False})
        return prompt_ids

    def finish(self, prompt_id, pause=0.05):
        entry = wait_for(lambda: self.get(f"/history/{prompt_id}").get(prompt_id), 800, pause)
        return Run(entry)

    def run(self, graph):
        run = self.finish(self.queue(graph))
        if error := run.messages.get("execution_error"):
            raise NodeError(f"{error['exception_type']}: {error['exception_message']}")
        assert "execution_success" in run.messages
        return run

    def ask(self, graph=None, **inputs):
        return self.run({**(graph or {}), "llm": self.generate(**inputs)}).answers("llm")

    def residents(self):
        return self.get("/resident_llm/status")["residents"]

    def unload(self):
        self.post("/resident_llm/unload")

    def forget_results(self):
        self.post("/free", {"free_memory": True, "unload_models": False})
        self.run({"wake": self.node("ProbeValue", value=time.time())})


class Run:
    def __init__(self, entry):
        self.outputs, self.messages = entry["outputs"], dict(entry["status"]["messages"])
        self.cached = self.messages.get("execution_cached", {}).get("nodes", [])

    def answers(self, node):
        return self.outputs[node]["resident_llm"]

    def values(self, node):
        return self.outputs[node]["values"]
