"""The operator that kopf's tutorial leads to: on.create, on.update and the synchronous client.

To be fair to it, it has 16 threads and one shared client with as many connections, posts no
Events, and reports observedGeneration without waiting for a rollout.
"""

import kopf
import kubernetes

kubernetes.config.load_kube_config()
configuration = kubernetes.client.Configuration.get_default_copy()
configuration.connection_pool_maxsize = 16
apps = kubernetes.client.AppsV1Api(kubernetes.client.ApiClient(configuration))


@kopf.on.startup()
def configure(settings, **_):
    settings.execution.max_workers = 16
    settings.posting.enabled = False


def deployment(name, spec):
    labels = {"try.com/foo": name}
    pod = {"containers": [{"name": "main", "image": spec["image"]}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


@kopf.on.create("foos.try.com")
def create(name, namespace, spec, meta, patch, **_):
    body = deployment(name, spec)
    kopf.adopt(body)
    apps.create_namespaced_deployment(namespace, body)
    patch.status["observedGeneration"] = meta["generation"]


@kopf.on.update("foos.try.com")
def update(name, namespace, spec, meta, patch, **_):
    apps.patch_namespaced_deployment(name, namespace, deployment(name, spec))
    patch.status["observedGeneration"] = meta["generation"]
