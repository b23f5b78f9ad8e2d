"""Stand-ins on loopback for services that cannot run here, written from their documentation and reported errors."""

import contextlib
import itertools
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-made-up-for-tests"
RESET = object()
_COMMON = {
    "model",
    "messages",
    "stream",
    "stream_options",
    "temperature",
    "top_p",
    "response_format",
    "max_tokens",
    "tools",
}
_PENALTIES = {"presence_penalty", "frequency_penalty", "logit_bias"}


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class Service:
    """`next` holds what its coming answers are to be: a status with a body and headers, a stream's events, or RESET."""

    prefix, model, owner = "/v1", "model", "somebody"
    fields = frozenset(_COMMON | _PENALTIES | {"seed"})
    wrong_key, filter_reason = 401, "content_filter"

    def __init__(self, tls=None):
        self.bodies, self.next, self.prompt_tokens = [], [], None
        handler = type("Handler", (_Handler,), {"service": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.prefix}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def error(self, status, message, **more):
        return status, {"error": {"message": message, "type": "invalid_request_error", **more}}

    def listing(self):
        return [{"id": self.model, "object": "model", "owned_by": self.owner}]

    def refusal(self, body):
        if unknown := sorted(body.keys() - self.fields):
            return self.error(400, f"Unrecognized request argument supplied: {unknown[0]}", param=None)
        return None

    def route(self, path, body):
        if path == f"{self.prefix}/models":
            return 200, {"object": "list", "data": self.listing()}
        if path != f"{self.prefix}/chat/completions":
            return self.error(404, "Not found")
        self.bodies.append(body)
        return self.refusal(body) or (self.next.pop(0) if self.next else self.answer(body))

    def answer(self, body):
        usage = {"prompt_tokens": self.prompt_tokens or len(json.dumps(body["messages"])) // 3, "completion_tokens": 2}
        words = [chunk(role="assistant", content=""), chunk(content="Hello"), chunk(content=" there.")]
        return [*words, chunk("stop"), {"choices": [], "usage": usage}]


class OpenAI(Service):
    """With a model that does not reason."""

    owner = "openai"
    fields = Service.fields | {"max_completion_tokens"}

    def refusal(self, body):
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {"type": "object"})
        if schema.get("type") != "object":
            message = "Invalid schema for response_format 'answer': schema must be a JSON Schema of 'type: \"object\"'."
            return self.error(400, message, param="response_format")
        return super().refusal(body)


class OpenAIReasoning(OpenAI):
    fields = OpenAI.fields | {"reasoning_effort"}

    def refusal(self, body):
        if "max_tokens" in body:
            message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            return self.error(400, message, param="max_tokens")
        for name, allowed in (("reasoning_effort", ("low", "medium", "high")), ("temperature", (1,)), ("top_p", (1,))):
            if body.get(name, allowed[0]) not in allowed:
                return self.error(400, f"Unsupported value: '{name}' does not support {body[name]}.", param=name)
        return super().refusal(body)


class Gemini(Service):
    prefix, owner = "/v1beta/openai", "google"
    fields = frozenset(_COMMON | {"reasoning_effort", "presence_penalty"})
    wrong_key, filter_reason = 400, "content_filter: PROHIBITED_CONTENT"

    def error(self, status, message, **more):
        return status, [{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT", **more}}]

    def listing(self):
        return [{**entry, "id": f"models/{entry['id']}"} for entry in super().listing()]

    def refusal(self, body):
        unknown = (f'Unknown name "{name}": Cannot find field.' for name in sorted(body.keys() - self.fields))
        return self.error(400, text) if (text := "\n".join(unknown)) else None


class GeminiPro(Gemini):
    """Its models cannot do without reasoning."""

    def refusal(self, body):
        if body.get("reasoning_effort") == "none":
            return self.error(400, "Budget 0 is invalid. This model only works in thinking mode.")
        return super().refusal(body)


class Anthropic(Service):
    def listing(self):
        return [{"id": self.model, "type": "model", "display_name": "Model"}]

    def refusal(self, body):
        if {"temperature", "top_p"} <= body.keys():
            return self.error(400, "`temperature` and `top_p` cannot both be specified for this model.", param=None)
        if not body.get("response_format", {}).get("json_schema", {"strict": True}).get("strict"):
            return self.error(400, "response_format.json_schema.strict: Field required", param=None)
        return None  # it passes over fields that it does not know


class OpenRouter(Service):
    prefix, model = "/api/v1", "maker/model"
    fields = Service.fields | {"top_k", "min_p", "repetition_penalty", "reasoning"}

    def error(self, status, message, **more):
        return status, {"error": {"code": status, "message": message, **more}}

    def listing(self):
        return [{"id": self.model, "canonical_slug": self.model}]


class LMStudio(Service):
    model, owner = "maker/model", "organization_owner"

    def __init__(self):
        super().__init__()
        self.instances = []

    def refusal(self, body):
        self.instances = self.instances or [{"id": self.model, "config": {"context_length": 4096}}]
        return  # it passes over fields that it does not know

    def route(self, path, body):
        if path == "/api/v1/models":
            entry = {"type": "llm", "key": self.model, "size_bytes": 10**8, "loaded_instances": self.instances}
            return 200, {"models": [entry, {"type": "embedding", "key": "embedder", "loaded_instances": []}]}
        if path == "/api/v1/models/unload":
            self.instances = [instance for instance in self.instances if instance["id"] != body["instance_id"]]
            return 200, body
        return super().route(path, body)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(length)) if length else None
        is_known = self.headers.get("Authorization") == f"Bearer {KEY}"
        service = self.service
        reply = service.route(self.path, body) if is_known else service.error(service.wrong_key, "API key not valid.")
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        if isinstance(reply, tuple):
            status, content, headers = (*reply, {})[:3]
            pieces = [json.dumps(content, indent=1)]
        else:
            events = (event if isinstance(event, str) else f"data: {json.dumps(event)}\n\n" for event in reply)
            status, headers, pieces = 200, {}, itertools.chain([": a comment, to keep the line open\n\n"], events)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):  # the client has had enough
            for piece in pieces:
                self.wfile.write(piece.encode())

    do_POST = do_GET

    def log_message(self, *words):
        pass
