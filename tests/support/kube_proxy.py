"""Stands between the bridge and a test's API server, to see its requests and to spoil chosen ones."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

LOSE_THE_ANSWER = object()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Only this thread may close its client. Otherwise TLS goes on reading a descriptor that is reused.
        with self.server.plane.client() as self.upstream, suppress(ConnectionError):
            super().handle()

    def _forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        verdict = self.server.interfere(self.command, self.path)
        with suppress(OSError, httpx.TransportError, RuntimeError):
            if isinstance(verdict, int):
                self._answer(verdict, [json.dumps({"message": f"the proxy says {verdict}"}).encode()])
                return
            headers = {"Content-Type": self.headers.get("Content-Type", "application/json")}
            with self.upstream.stream(
                self.command, self.path, content=body, headers=headers, timeout=None
            ) as response:
                if verdict is not LOSE_THE_ANSWER:
                    self._answer(response.status_code, response.iter_bytes())
                    return
        self.close_connection = True

    def _answer(self, status, pieces):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PATCH = do_DELETE = _forward

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket.listen(64)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def proxy_to(plane):
    """`interfere(method, path)` may return a status to answer with, or `LOSE_THE_ANSWER`."""
    with serving(_Handler) as proxy:
        proxy.plane, proxy.requests, proxy.interfere = plane, [], lambda method, path: None
        proxy.kubeconfig = plane.folder / "proxy.kubeconfig"
        proxy.kubeconfig.write_text(plane.kubeconfig().read_text().replace(plane.url, proxy.url))
        yield proxy
