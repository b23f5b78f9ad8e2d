"""A key that a server quotes back is in no message, however it is escaped."""

import html
import json
import socketserver
import threading
import traceback
from urllib.parse import quote

import pytest
from support.samples import request

from resident_llm.core.errors import LLMError
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.targets.endpoint import setup

KEY, TELLTALE = "sk-Zq81/telltale+Wv3&x==", "telltale"


def as_http(status, body):
    return f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\n\r\n{body}"


def as_php_writes_it(text):
    return json.dumps({"error": {"message": text}}).replace("/", r"\/").replace("&", r"\u0026")


REPLIES = {
    "escaped": as_http(401, as_php_writes_it(f"Wrong key {KEY}")),
    "nested": as_http(400, as_php_writes_it(f"Upstream said {as_php_writes_it(KEY)}")),
    "no message": as_http(400, json.dumps({"detail": [{"input": KEY}]}).replace("/", r"\/")),
    "a page": as_http(403, f"<p>{html.escape(KEY)} at /login?key={quote(KEY, safe='')}</p>"),
    "at the cut": as_http(400, as_php_writes_it("x" * 980 + KEY)),
    "not HTTP": f"Authorization: Bearer {KEY}\r\n",
    "in a stream": as_http(200, f"data: {as_php_writes_it(KEY)}\n\n".replace('{"message', '{"code": 400, "message')),
}


@pytest.fixture
def echo():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            headers = dict(line.decode().partition(": ")[::2] for line in iter(self.rfile.readline, b"\r\n"))
            self.rfile.read(int(headers.get("Content-Length", 0)))
            self.wfile.write(self.server.reply.encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_address[1]}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_no_error_or_its_traceback_shows_the_key(home, echo, pipeline, reply):
    echo.reply = reply
    setup.add("it", echo.url, KEY)
    with pytest.raises(LLMError, match=r"\[key\]") as raised:
        pipeline.answer(Job("endpoint:it/model"), [request("Hello.")], Watcher())
    assert TELLTALE not in "".join(traceback.format_exception(raised.value))


def test_nor_does_comfyuis_log_or_a_routes_reply(comfy, echo):
    assert comfy.post("/resident_llm/endpoint_add", {"name": "echo", "url": echo.url, "key": KEY}).ok
    for echo.reply in (REPLIES["escaped"], REPLIES["not HTTP"]):
        tested = comfy.post("/resident_llm/endpoint_test", {"name": "echo"}).text
        run = comfy.finish(comfy.queue({"llm": comfy.generate(model="endpoint:echo/model")}))
        for said in (tested, json.dumps(run.messages), comfy.log):
            assert "[key]" in said and TELLTALE not in said
    comfy.post("/resident_llm/endpoint_remove", {"name": "echo"})
