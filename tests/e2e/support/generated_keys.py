"""A Parent that generates keys, and would lose them if a pass missed one of its Secrets."""

import secrets

from specstatus.kinds import ConfigMap, Secret
from tests.e2e.support.scripted_operator import report


async def keep_generated_keys(parent, writer):
    """Each Secret keeps its key if the pass sees it, and else gets a new one."""
    found = {each.metadata.name: each.data["key"] for each in await writer.children(Secret)}
    write = getattr(writer, parent.given.get("verb", "apply"))
    keys = {}
    for name in parent.given.get("names", [parent.metadata.name]):
        keys[name] = found.get(name, secrets.token_hex().encode()).decode()
        manifest = {"metadata": {"name": name}, "stringData": {"key": keys[name]}}
        await write(Secret, manifest, keep=parent.given.get("keep"))
    await writer.apply(ConfigMap, {"data": keys})  # What a client of the keys is told.
    await report(writer)


def keys_and_their_uses(space):
    return [each["data"] for model in (Secret, ConfigMap) for each in space.list(model.KIND)]
