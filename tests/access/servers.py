"""Small servers on loopback: a forward proxy, and one that gives scripted answers."""

import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, code, body=b"", headers=()):
        self.send_response(code)
        for name, value in (dict(headers) | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(handler, certificate=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if certificate else 'http'}://{server.address}"
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tunnel_to(port, certificate=None):
    """A proxy that notes each target and login, and leads to this port whatever the target."""

    class Tunnel(Handler):
        def do_CONNECT(self):
            self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response(200)
            self.end_headers()
            with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                other = {self.connection: upstream, upstream: self.connection}
                while True:
                    for source in select.select(list(other), [], [])[0]:
                        if not (data := source.recv(65536)):
                            return
                        other[source].sendall(data)

    return serving(Tunnel, certificate)


def answering(answer, certificate=None):
    """`answer` takes the request, and returns the arguments of `Handler.reply`."""

    class Scripted(Handler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.server.seen.append(self)
            self.reply(*answer(self))

        do_POST = do_GET

    return serving(Scripted, certificate)
