"""A real admission webhook on loopback, for the writes to one namespace."""

import base64
import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from specstatus.sandbox import wait_for

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def refusing(code, message="No.", **details):
    status = {"code": code, "message": message, "details": details}
    return lambda body: {"allowed": False, "status": status}


def patching(*operations):
    patch = base64.b64encode(json.dumps(operations).encode()).decode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": patch}


def replace(path, value):
    return {"op": "add", "path": path, "value": value}


class Webhook:
    """`answer` takes the object and returns the response; None admits it as it is."""

    def __init__(self, space, answer, resources=("deployments",), **settings):
        self.space, self.answer, self.calls = space, answer, 0
        self.closed, self._active = threading.Event(), False
        self._server = Server(("127.0.0.1", 0), self._handler())
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(space.cluster.certificate)
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
        webhook = {
            "name": "tenant.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}",
                "caBundle": base64.b64encode(space.cluster.authority.read_bytes()).decode(),
            },
            "rules": [rule | {"resources": [*resources, "podtemplates"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        body = {"metadata": {"name": space.name}, "webhooks": [webhook | settings]}
        space.api.create(CONFIGURATIONS, body)
        wait_for(self._is_called, "the webhook to be in force")

    def hang(self, body):
        self.closed.wait()

    def close(self):
        if not self.closed.is_set():
            self.answer = lambda body: None
            self.closed.set()
            self.space.api.delete(f"{CONFIGURATIONS}/{self.space.name}")
            wait_for(lambda: not self._is_called(), "the webhook to have gone")
            self._server.shutdown()
            self._server.server_close()

    def _is_called(self):
        self._active = False
        pod = {"spec": {"containers": [{"name": "a", "image": "a"}]}}
        body = {"metadata": {"name": "ping"}, "template": pod}
        self.space.api.create(f"{self.space.path}/podtemplates", body, dryRun="All")
        return self._active

    def _review(self, request):
        if request["kind"]["kind"] == "PodTemplate":
            self._active = True
            return None
        self.calls += 1
        return self.answer(request["object"] or request["oldObject"])

    def _handler(webhook):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                response = (webhook._review(request) or {"allowed": True}) | {"uid": request["uid"]}
                answer = json.dumps(review | {"response": response}).encode()
                with suppress(OSError):  # The server has given up waiting.
                    self.send_response(200)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(answer)))
                    self.end_headers()
                    self.wfile.write(answer)

            def log_message(self, *_):
                pass

        return Handler
