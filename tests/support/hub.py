"""A Hugging Face Hub on loopback, with faults on demand."""

import contextlib
import hashlib
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from .samples import Sparse

TOKEN = "hf_secret_for_tests"


class Hub:
    def __init__(self, certificate=None):
        self.commits, self.heads, self.findings = {}, {}, {}
        self.refusals = {}  # repository to status and error code
        self.gated = set()  # repositories that need a token
        self.requests = []  # path and range start
        self.tokens = set()
        self.fail_with = []  # statuses for the next requests
        self.listed_sizes = {}
        self.is_login_page = False
        self.tamper = lambda name, data: data
        self.drop_after = self.stall_after = None  # bytes of each answer
        self.ignores_ranges = False
        self.refuses_from = None  # a position in any file
        self.failure_headers = {}
        self.bytes_a_second = None  # for each connection
        self.page_size = 1000
        self.store = None  # another Hub, to which files are redirected with a signed address
        self.signature = 0  # the one that it takes as a store
        self.stalled, self.closing = threading.Event(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"hub": self}))
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self._server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, repository, files, commit=None):
        commit = commit or hashlib.sha1(f"{repository}{len(self.commits)}".encode()).hexdigest()
        self.commits[commit], self.heads[repository] = files, commit
        return commit

    def downloads(self, name):
        return [start for path, start in self.requests if path.endswith(name)]

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


def _entry(name, data, size):
    entry = {"type": "file", "path": name, "size": size, "oid": "0" * 40}
    if name.endswith(".json"):
        return {**entry, "oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}
    digest = hashlib.sha256(data.start if isinstance(data, Sparse) else data).hexdigest()
    return {**entry, "lfs": {"oid": digest, "size": size, "pointerSize": 130}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if self.hub.is_login_page:
            return self._send(200, b"<p>Sign in</p>", {"Content-Type": "text/html; charset=utf-8"})
        hub, path = self.hub, unquote(urlsplit(self.path).path)
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        start, end = int(first), int(last) + 1 if last else None
        hub.requests.append((path, start))
        hub.tokens.add(self.headers.get("Authorization"))
        if not (known := re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/([^/]+)/?(.*)", path)):
            return self._send(404, b"{}")
        repository, verb, revision, name = known.groups()
        if hub.fail_with:
            return self._send(hub.fail_with.pop(0), b"{}", hub.failure_headers)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token != TOKEN:  # even for a public repository
            return self._send(401, b"{}", {"X-Error-Message": "Invalid credentials in Authorization header"})
        if repository in hub.gated and not token:
            return self._send(401, b"{}", {"X-Error-Code": "GatedRepo"})
        if repository in hub.refusals or repository not in hub.heads:
            status, code = hub.refusals.get(repository, (404 if token else 401, "RepoNotFound"))
            return self._send(status, b"{}", {"X-Error-Code": code})
        commit = hub.heads[repository] if revision == "main" else revision
        if (files := hub.commits.get(commit)) is None:
            return self._send(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            issues = [{"path": name, "level": level} for name, level in hub.findings.items()]
            return self._send(
                200,
                json.dumps(
                    {"id": repository, "sha": commit, "securityRepoStatus": {"filesWithIssues": issues}}
                ).encode(),
            )
        if verb == "tree":
            entries = [_entry(name, data, hub.listed_sizes.get(name, len(data))) for name, data in files.items()]
            at = int(parse_qs(urlsplit(self.path).query).get("cursor", [0])[0]) + hub.page_size
            link = (
                {"Link": f'<http://hub.invalid/?recursive=true&cursor={at}>; rel="next"'} if at < len(entries) else {}
            )
            return self._send(200, json.dumps(entries[at - hub.page_size : at]).encode(), link)
        if hub.store:  # the real one's signature also covers the range that it was asked for
            signed = f"signature={hub.store.signature}&range={self.headers.get('Range', '')}"
            return self._send(302, b"", {"Location": f"{hub.store.url}{self.path}?{signed}"})
        query = parse_qs(urlsplit(self.path).query)
        is_expired = query.get("signature", [str(hub.signature)]) != [str(hub.signature)]
        if is_expired or query.get("range", [self.headers["Range"]]) != [self.headers["Range"]]:
            return self._send(403, b"{}")
        if hub.refuses_from is not None and start >= hub.refuses_from:
            return self._send(403, b"{}")
        data = files[name].start + bytes(600_000) if isinstance(files[name], Sparse) else hub.tamper(name, files[name])
        if hub.ignores_ranges:
            return self._send(200, data)
        return self._send(206, memoryview(data)[start:end], cut=hub.drop_after or hub.stall_after)

    def _send(self, status, body, headers=None, cut=None):
        with contextlib.suppress(OSError):
            self.send_response(status)
            for key, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(key, str(value))
            self.end_headers()
            sent, step = body[:cut], (self.hub.bytes_a_second or 2**40) // 20
            for at in range(0, len(sent), step):
                self.wfile.write(sent[at : at + step])
                if at + step < len(sent):
                    self.hub.closing.wait(0.05)
            if cut and cut < len(body) and self.hub.stall_after:
                self.hub.stalled.set()
                self.hub.closing.wait(60)
