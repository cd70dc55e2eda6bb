"""Keeps a login role in PostgreSQL for each PostgresRole, under the object's name.

It connects as libpq does, by PGHOST, PGUSER, PGPASSWORD and the like, and needs CREATEROLE.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from msgspec import Meta

from specstatus import Kind, Model, Resource, State, ready, reconciling, stalled
from specstatus.controller import Controller, Writer
from specstatus.kinds import Secret

COMMENT = "SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s"


class SecretKey(Model, frozen=True):
    """Where the password is."""

    namespace: Annotated[str, Meta(min_length=1)]
    name: Annotated[str, Meta(min_length=1)]
    key: str = "password"


class RoleSpec(Model, frozen=True):
    password_secret: SecretKey
    connection_limit: Annotated[int, Meta(ge=-1, le=100_000, description="-1 is none.")] = -1


class PostgresRole(Resource, frozen=True, kw_only=True):
    """A login role. Whoever may write one can make any Secret's value a password."""

    KIND = Kind("example.com/v1", "PostgresRole", "postgresroles", namespaced=False)

    spec: RoleSpec


class Failed(Exception):
    """Its one argument is the State to report."""


async def reconcile(role: PostgresRole, writer: Writer) -> None:
    source = role.spec.password_secret
    secret = await writer.read(Secret, source.name, namespace=source.namespace)
    password = secret.data.get(source.key) if secret else None
    if not password or b"\0" in password:
        where = f"{source.key} of the Secret {source.namespace}/{source.name}"
        state = stalled("SecretMissing", f"There is no password under the key {where}.")
    elif len(role.metadata.name) > 63:  # PostgreSQL would cut it short without an error.
        state = stalled("NameTooLong", "The name of a role has at most 63 characters.")
    else:
        try:
            state = await put_role(role, password)
        except Failed as failure:
            state = failure.args[0]
    await writer.write_status(state)


async def put_role(role: PostgresRole, password: bytes) -> State:
    from psycopg.sql import SQL, Identifier

    name = role.metadata.name
    async with transaction() as db:
        found = await (await db.execute(COMMENT, [name])).fetchone()
        if found is None:  # With its mark in one transaction, so that a kill leaves neither.
            await db.execute(SQL("CREATE ROLE {}").format(Identifier(name)))
            await db.execute(SQL("COMMENT ON ROLE {} IS {}").format(Identifier(name), mark(role)))
        elif found != (mark(role),):
            return stalled("NameTaken", f"The role {name} exists, and this object did not make it.")
        # Hashed here, so that the password is in no statement and no log of the database.
        hashed = db.pgconn.encrypt_password(password, name.encode(), b"scram-sha-256").decode()
        alter = SQL("ALTER ROLE {} LOGIN CONNECTION LIMIT {} PASSWORD {}")
        await db.execute(alter.format(Identifier(name), role.spec.connection_limit, hashed))
    return ready("RoleInPlace", f"The role {name} can log in.")


async def finalize(role: PostgresRole, writer: Writer) -> State | None:
    from psycopg.sql import SQL, Identifier

    try:
        async with transaction() as db:
            if await (await db.execute(COMMENT, [role.metadata.name])).fetchone() == (mark(role),):
                await db.execute(SQL("DROP ROLE {}").format(Identifier(role.metadata.name)))
    except Failed as failure:
        return failure.args[0]
    return None


def mark(role: PostgresRole) -> str:
    return f"Made for the PostgresRole {role.metadata.uid}"


@asynccontextmanager
async def transaction() -> AsyncIterator[Any]:
    import psycopg  # Only here, so that `crd` and `rbac` work without it.

    try:
        async with await psycopg.AsyncConnection.connect(connect_timeout=5) as db:
            yield db
    except psycopg.OperationalError as error:
        state = reconciling("DatabaseDown", str(error), failure=True, recheck_within=5)
        raise Failed(state) from error
    except psycopg.DatabaseError as error:
        raise Failed(stalled("DatabaseRefused", error.diag.message_primary or "")) from error


CONTROLLER = Controller(
    name="postgres-role-operator",
    model=PostgresRole,
    reconcile=reconcile,
    reads=[Secret],
    finalize=finalize,
    resync=30,  # No event tells of a change in the database.
    timeout=20,
)

if __name__ == "__main__":
    CONTROLLER.main()
