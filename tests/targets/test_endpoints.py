"""`endpoint:NAME/model`, against llama.cpp's real server on loopback."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from support import assets, engines
from support.samples import colour, request, score

from resident_llm.core.errors import InputError, RemoteError, StoppedError
from resident_llm.core.events import Delta
from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.tasks.choose import LabelQuestion, choose
from resident_llm.tasks.question import Question

SERVER = """
import os, sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, params.mmproj.path, params.chat_template = sys.argv[1:]
params.api_keys, params.ui, params.n_ctx, params.verbosity = ["secret-key"], False, 2048, 1
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(os.environ.get("OMP_NUM_THREADS", 2))
server = xllamacpp.Server(params)
print(server.listening_address, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def urls():
    folder = assets.gguf_folder()
    text = folder / "smollm2-Q8_0.gguf"
    models = {
        "text": (text, "", ""),
        "exact": (assets.float32_gguf(), "", ""),
        "eye": (folder / "smolvlm-Q8_0.gguf", folder / "mmproj-smolvlm-F16.gguf", ""),
        "thinker": (text, "", assets.template("Qwen3.5-4B")),
    }
    servers = {
        name: subprocess.Popen(
            [sys.executable, "-c", SERVER, *files], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        for name, files in models.items()
    }
    yield {name: server.stdout.readline().strip() + "/v1" for name, server in servers.items()}
    for server in servers.values():
        server.kill()
        server.communicate()


@pytest.fixture
def ask(urls, pipeline, tmp_path, monkeypatch):
    entries = {name: (url, "secret-key") for name, url in urls.items()} | {
        "locked": (urls["text"], "wrong-key"),
        "down": ("http://127.0.0.1:9/v1", ""),
    }
    (tmp_path / "settings.toml").write_text(
        "".join(f"[endpoints.{name}]\nurl = '{url}'\nkey = '{key}'\n" for name, (url, key) in entries.items())
    )
    monkeypatch.setenv("RESIDENT_LLM_SETTINGS", str(tmp_path / "settings.toml"))
    return lambda name, *requests, watcher=Watcher(), **options: pipeline.answer(
        Job(f"endpoint:{name}/model", ModelOptions(**options)), requests, watcher
    )


def test_answers_stream_in_order_with_counts_and_no_key(ask):
    events = []
    results = ask(
        "text",
        *(request(f"What is the capital of {land}?", max_new_tokens=8) for land in ("Italy", "France")),
        watcher=Watcher(events.append),
        gpu_layers=3,
    )
    assert "Rome" in results[0].response and "Paris" in results[1].response
    assert (
        "".join(event.text for event in events if isinstance(event, Delta) and event.item == 1).strip()
        == results[1].response
    )
    assert (results[0].metadata["target"], results[0].metadata["output_tokens"]) == ("endpoint", 8) and results[
        0
    ].metadata["input_tokens"] > 20
    assert "gpu_layers did not apply" in results[0].warnings[0] and "secret-key" not in json.dumps(results[0].metadata)


def test_images_and_schemas(ask):
    assert (
        "blue"
        in ask("eye", request("What colour is this image? Answer with one word.", colour("blue")))[0].response.lower()
    )
    assert json.loads(ask("text", request("Pick.", schema='{"enum": ["x|y"]}'))[0].response) == "x|y"


def test_scores_come_from_its_log_probabilities(ask):
    question, answers = "What is the capital of France? Answer with its name alone.", ("Paris", "the capital of France")
    [[found]] = (result.scores.probabilities for result in ask("exact", score([question], answers)))
    # What would follow a quotation mark lies off its own answer.
    assert found == pytest.approx(engines.plain_probabilities(question, answers, ("", " ")), abs=0.02)


def test_choose_has_a_label_written_by_a_server_that_refuses_log_probabilities(urls, ask, pipeline, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        """As hosted reasoning models do. All else goes on to the real server."""

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = {"Authorization": "Bearer secret-key"}
            reply = (
                None
                if "logprobs" in body
                else requests.post(f"{urls['text']}/chat/completions", json=body, headers=key)
            )
            self.send_response(200 if reply else 400)
            self.end_headers()
            self.wfile.write(reply.content if reply else b'{"error": "logprobs is not supported"}')

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (tmp_path / "settings.toml").write_text(f"[endpoints.strict]\nurl = 'http://127.0.0.1:{server.server_port}'")
        [chosen] = choose(pipeline, Job("endpoint:strict/m"), [LabelQuestion(Question("Pick."), ["a", "b"])], Watcher())
        server.shutdown()
    assert chosen.result.response == "ab"[chosen.index] and chosen.shares == {}


def test_the_servers_reasoning_stays_out_of_the_answer(ask):
    events = []
    with pytest.raises(StoppedError):
        ask(
            "thinker",
            request("Why?", reasoning=True, max_new_tokens=1500),
            watcher=Watcher(events.append, lambda: len(events) > 1),
        )
    assert "".join(event.reasoning for event in events) and not "".join(event.text for event in events)
    [plain] = ask("thinker", request("What is the capital of France?"))
    assert plain.response and not plain.reasoning and "think>" not in plain.response


def test_failures_say_what_to_do(ask):
    for name, error, advice in (
        ("locked", RemoteError, "Check its key"),
        ("down", RemoteError, "Is the server running"),
        ("other", InputError, r"Add \[endpoints.other\] to"),
    ):
        with pytest.raises(error, match=advice):
            ask(name, request("?"))
