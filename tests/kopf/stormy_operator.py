"""Handlers that fail at random. Their "outside world" is status.world.

So each version of an object shows, at one instant, both what was done and what was claimed.
"""

import os
import random
import time
from pathlib import Path

import kopf

import specstatus.kopf
from specstatus.access import load_credentials
from specstatus.client import Client

KIND = (os.environ["GROUP"], "v1", "accounts")
api = Client(load_credentials(os.environ["KUBECONFIG"]))
dice = random.Random(os.environ["SEED"])


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False
    settings.execution.max_workers = 20
    if os.environ["STORAGE"] == "status":
        settings.persistence.progress_storage = kopf.StatusProgressStorage()
        settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()


def work(param, spec, resource, namespace, name, **_):
    path = resource.get_url(namespace=namespace, name=name, subresource="status")
    api.merge(path, {"status": {"world": {param: "half done"}}})
    time.sleep(dice.random() / 20)
    roll = 1 if Path(os.environ["SCRIPT"], "calm").exists() else dice.random()
    if roll < 0.06:
        raise kopf.PermanentError("No.")
    if roll < 0.2:
        raise kopf.TemporaryError("Not now.", delay=0.3)
    api.merge(path, {"status": {"world": {param: spec[param]}}})


for field in "ab":
    kopf.on.field(*KIND, field="spec", id=field, param=field)(work)


@kopf.on.field(*KIND, field="spec")
async def in_parts(**_):
    for part in "cd":
        kopf.register(work, id=part, param=part)


specstatus.kopf.report_status(*KIND)
