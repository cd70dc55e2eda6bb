"""A whole operator: it keeps a ConfigMap with a line of greeting for each name in a Greeting."""

from specstatus import Kind, Model, Resource, Status, ready
from specstatus.controller import Controller, Writer
from specstatus.kinds import ConfigMap


class GreetingSpec(Model, frozen=True):
    names: tuple[str, ...] = ("world",)
    salutation: str = "Hello"


class GreetingStatus(Status, frozen=True):
    lines: int | None = None


class Greeting(Resource, frozen=True, kw_only=True):
    KIND = Kind("example.com/v1", "Greeting", "greetings")

    spec: GreetingSpec = GreetingSpec()
    status: GreetingStatus = GreetingStatus()


async def reconcile(greeting: Greeting, writer: Writer) -> None:
    text = "".join(f"{greeting.spec.salutation}, {name}!\n" for name in greeting.spec.names)
    applied = await writer.apply(ConfigMap, {"data": {"greeting.txt": text}})

    # Status says what is stored, which after a refused write is not what we asked for.
    stored = applied.child.data if applied.child else {}
    observed = GreetingStatus(lines=stored.get("greeting.txt", "").count("\n"))
    state = applied.obstacle or ready("Written", "The ConfigMap is up to date.")
    await writer.write_status(state, observed)


CONTROLLER = Controller(
    name="greeting-operator", model=Greeting, owns=[ConfigMap], reconcile=reconcile
)

if __name__ == "__main__":
    CONTROLLER.main()
