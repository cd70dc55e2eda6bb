"""The floor: the requests that any operator has to make, and no logic.

One list, then one child apply and one status write per Foo, 16 at a time. It then watches, so that
one edit can be timed too. The bodies are as large as those of the real operator.
"""

import asyncio
import json
import os
import ssl
from pathlib import Path

import aiohttp

FOOS = "/apis/try.com/v1alpha1"


async def write(session, foo):
    metadata, spec = foo["metadata"], foo["spec"]
    name, namespace, generation = metadata["name"], metadata["namespace"], metadata["generation"]
    labels = {"try.com/foo": name}
    owner = {"apiVersion": "try.com/v1alpha1", "kind": "Foo", "name": name, "uid": metadata["uid"]}
    pod = {
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": spec["image"]}],
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": name,
            "labels": labels | {"app.kubernetes.io/managed-by": "floor"},
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            "replicas": spec["replicas"],
            "progressDeadlineSeconds": spec["progressDeadlineSeconds"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
    condition = {
        "reason": "RollingOut",
        "message": "Waiting for the Deployment controller.",
        "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    status = {
        **dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas", "availableReplicas"), 0),
        "observedGeneration": generation,
        "selector": f"try.com/foo={name}",
        "conditions": [
            condition | {"type": "Ready", "status": "False"},
            condition | {"type": "Reconciling", "status": "True"},
        ],
    }
    for path, body, form in (
        (
            f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}",
            deployment,
            "apply-patch+yaml",
        ),
        (
            f"{FOOS}/namespaces/{namespace}/foos/{name}/status",
            {"status": status},
            "merge-patch+json",
        ),
    ):
        headers = {"Content-Type": f"application/{form}"}
        async with session.patch(
            f"{path}?fieldManager=floor", json=body, headers=headers
        ) as answer:
            await answer.read()


async def main(config):
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    trust = ssl.create_default_context(cafile=cluster["certificate-authority"])
    async with aiohttp.ClientSession(
        cluster["server"],
        headers={"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"},
        connector=aiohttp.TCPConnector(ssl=trust),
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as session:
        foos = iter((await (await session.get(f"{FOOS}/foos")).json())["items"])

        async def work():
            for foo in foos:
                await write(session, foo)

        await asyncio.gather(*(work() for _ in range(16)))

        now = await (await session.get(f"{FOOS}/foos?limit=1")).json()
        since = now["metadata"]["resourceVersion"]
        watch = await session.get(f"{FOOS}/foos?watch=true&resourceVersion={since}")
        async for line in watch.content:
            foo = json.loads(line)["object"]
            if foo["metadata"]["generation"] != foo["status"]["observedGeneration"]:
                await write(session, foo)


if __name__ == "__main__":
    asyncio.run(main(json.loads(Path(os.environ["KUBECONFIG"]).read_bytes())))
