"""The blocking SDK that docs/recipes.md imports. Each bucket is a folder in the folder STORAGE.

The service is down while there is a file named `down`.
"""

import os
import shutil
import time
from pathlib import Path

TIMEOUT_OF_A_PASS = 2


class Unavailable(Exception):
    pass


class Client:
    def __init__(self, timeout):
        self._folder = Path(os.environ["STORAGE"])

    def __enter__(self):
        self._record("open")
        return self

    def __exit__(self, *_):
        self._record("close")

    def exists(self, token, name):
        return self._bucket(token, name).exists()

    def create(self, token, name, region, owner):
        self._record(f"create {name}")
        if region == "slow":
            time.sleep(3 * TIMEOUT_OF_A_PASS)
        self._bucket(token, name).mkdir()
        (self._bucket(token, name) / "owner").write_text(owner)

    def owner(self, token, name):
        return (self._bucket(token, name) / "owner").read_text()

    def set_copies(self, token, name, least, most):
        (self._bucket(token, name) / "copies").write_text(f"{least} to {most}")

    def delete(self, token, name):
        shutil.rmtree(self._bucket(token, name))

    def _bucket(self, token, name):
        if (self._folder / "down").exists():
            raise Unavailable("The service does not answer.")
        if token != b"let-me-in":
            raise PermissionError("The token is wrong.")
        return self._folder / name

    def _record(self, call):
        with (self._folder / "calls").open("a") as calls:
            print(call, file=calls)
