"""A whole operator: it keeps a ConfigMap with a line of greeting for each name in a Greeting."""

from specstatus import Kind, Model, Object, Resource, Status, ready
from specstatus.controller import Controller, Writer


class GreetingSpec(Model, frozen=True):
    salutation: str
    names: tuple[str, ...]


class GreetingStatus(Status, frozen=True):
    lines: int | None = None


class Greeting(Resource, frozen=True, kw_only=True):
    spec: GreetingSpec
    status: GreetingStatus = GreetingStatus()


class ConfigMap(Object, frozen=True):
    data: dict[str, str] | None = None


async def reconcile(greeting: Greeting, writer: Writer[ConfigMap]) -> None:
    text = "".join(f"{greeting.spec.salutation}, {name}!\n" for name in greeting.spec.names)
    applied = await writer.apply_child({"data": {"greeting.txt": text}})

    # Status says what is stored, which after a refused write is not what we asked for.
    stored = applied.child.data if applied.child and applied.child.data else {}
    observed = GreetingStatus(lines=stored.get("greeting.txt", "").count("\n"))
    state = applied.obstacle or ready("Written", "The ConfigMap is up to date.")
    await writer.write_status(state, observed)


if __name__ == "__main__":
    Controller(
        name="greeting-operator",
        kind=Kind("example.com/v1", "Greeting", "greetings"),
        model=Greeting,
        child_kind=Kind("v1", "ConfigMap", "configmaps"),
        child_model=ConfigMap,
        reconcile=reconcile,
    ).main()
