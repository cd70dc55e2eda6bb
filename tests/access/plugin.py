"""An exec plugin that a test steers, and tokens that it can revoke."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

VERSION = "client.authentication.k8s.io/v1"
# `once`, if it exists, is run in place of the next answer.
SCRIPT = """cd "$1"; echo $$ >> calls
if [ -e once ]; then mv once done; . ./done; fi
cat answer"""


class Plugin:
    def __init__(self, folder):
        self.folder = folder
        run = {"command": "sh", "args": ["-c", SCRIPT, "plugin", str(folder)]}
        self.user = {"exec": {"apiVersion": VERSION, "interactiveMode": "Never"} | run}

    def give(self, token, seconds=None):
        status = {"token": token}
        if seconds:
            end = datetime.now(UTC) + timedelta(seconds=seconds)
            status["expirationTimestamp"] = end.isoformat()
        answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        self._write("answer", json.dumps(answer))

    def once(self, script):
        self._write("once", script)

    def calls(self):
        """The process id of each run."""
        return list(map(int, (self.folder / "calls").read_text().split()))

    def _write(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").rename(self.folder / name)


def revocable_token(sandbox, namespace, account):
    """A token, and a function after which the server refuses it within ten seconds."""
    secrets, name = f"/api/v1/namespaces/{namespace}/secrets", f"token-{uuid4().hex[:8]}"
    sandbox.api.create(secrets, {"metadata": {"name": name}})
    spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    token = sandbox.api.create(path, {"spec": spec})["status"]["token"]
    return token, lambda: sandbox.api.delete(f"{secrets}/{name}")
