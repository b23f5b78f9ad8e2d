"""An endpoint on loopback for tests of the page. No two answers are alike, and each can be held in the middle."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "endpoint:writer/model"
# Makes an answer as long as a guide asks for.
PADDING = " ".join(f"The shade of tone {number} lies softly on the ground there." for number in range(8))


class CutOff(str):
    """An answer that ends at the limit of tokens."""


class Writer:
    """Its answers read "A quiet scene, number 1." While `may_finish` is clear, they stop before the comma."""

    def __init__(self):
        self.bodies = []
        self.next = []  # whole answers, cut-off ones or error statuses, to give first
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.counting = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"writer": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.settings = f'runtime_consent = false\n[endpoints.writer]\nurl = "{self.url}"\n'
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.may_finish.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._begin(200 if self.path == "/v1/models" else 404)
        self.wfile.write(b'{"data": [{"id": "model"}]}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.writer.counting:
            self.writer.bodies.append(body)
            number = len(self.writer.bodies)
        planned = self.writer.next.pop(0) if self.writer.next else None
        if isinstance(planned, int):
            self._begin(planned)
            self.wfile.write(b'{"error": {"message": "Out of credit"}}')
            return
        self._begin(200)
        self._say(planned or "A quiet scene")
        if not self.writer.may_finish.wait(0.3):
            self._say(" by a lake")  # the page is sent what it lacks only when more arrives
            self.writer.may_finish.wait()
        ending = "" if planned else f", number {number}."
        self._say(ending, finish_reason="length" if isinstance(planned, CutOff) else "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def _begin(self, status):
        self.send_response(status)
        self.end_headers()

    def _say(self, text, finish_reason=None):
        event = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}]}
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *words):
        pass
