"""An HTTP proxy that tunnels, and a reverse one. Both reach loopback only."""

import contextlib
import select
import socket
import socketserver
import threading

BEHIND_THE_PROXY = "hosted.invalid"  # a name for loopback that only the proxy knows


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        _, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        self.server.targets.add(target)
        host, _, port = target.rpartition(":")
        if host not in ("127.0.0.1", BEHIND_THE_PROXY):
            return
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            _relay(self.connection, far)


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as far:
            _relay(self.request, far)


def _relay(near, far):
    other = {far: near, near: far}
    with contextlib.suppress(ConnectionError):
        while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler=_Tunnel):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.targets = f"http://127.0.0.1:{self.server_address[1]}", set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class ReverseProxy(Proxy):
    """As a tunnel or Docker's port does, it adds no header, so its visitors look like a browser on this machine."""

    def __init__(self, url):
        self.port = int(url.rpartition(":")[2])
        super().__init__(_Forward)
