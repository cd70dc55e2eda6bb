"""Calls the author's functions as kopf would."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from typing import Any, cast

import kopf

from specstatus import Json, State, reconciling, stalled
from specstatus.kopf.messages import stable_text


async def call(function: Callable[..., Any], arguments: Json) -> object:
    """A sync function may block, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(**arguments)
    result = await asyncio.to_thread(function, **arguments)
    return await result if inspect.isawaitable(result) else result


async def ask(verdict: Callable[..., Any], latest: Json, event: Json, last: State | None) -> State:
    body = kopf.Body(cast(kopf.RawBody, copy.deepcopy(latest)))
    arguments = {name: value for name, value in event.items() if name != "patch"}
    arguments.update(body=body, spec=body.spec, status=body.status, meta=body.meta)
    arguments.update(labels=body.meta.labels, annotations=body.meta.annotations)
    try:
        answer = await call(verdict, arguments)
    except kopf.PermanentError as error:
        return stalled("VerdictFailed", stable_text(str(error)))
    except kopf.TemporaryError as error:
        return reconciling("VerdictRetrying", stable_text(str(error)), failure=True)
    except Exception as error:
        if not last or last.reason != "VerdictRetrying":
            event["logger"].exception("The verdict failed, and will be asked again.")
        message = stable_text(f"{type(error).__name__}: {error}")
        return reconciling("VerdictRetrying", message, failure=True)
    if isinstance(answer, State):
        return answer
    return stalled("VerdictFailed", f"The verdict returned a {type(answer).__name__}, not a State.")
