"""Calls the author's functions as kopf would, and makes their exceptions fit for a condition."""

import asyncio
import copy
import inspect
import re
from collections.abc import Callable
from typing import Any, cast

import kopf

from specstatus import Json, State
from specstatus.conditions import truncate
from specstatus.errors import ApiError
from specstatus.kopf.reasons import Reason

_MESSAGE_BYTES = 2048
# As the kubernetes clients print an ApiException. The headers differ for every request.
_API_EXCEPTION = re.compile(
    r"\((?P<code>\d+)\)\nReason: (?P<reason>.*)\n(HTTP response headers: .*\n?)?"
    r"(HTTP response body: (?P<body>\{.*\}|[\s\S]*))?\n*(HTTP response data: [\s\S]*)?"
)
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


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
        return Reason.VERDICT_FAILED.saying(stable_text(str(error)))
    except kopf.TemporaryError as error:
        return Reason.VERDICT_RETRYING.saying(stable_text(str(error)))
    except Exception as error:
        if not last or last.reason != Reason.VERDICT_RETRYING.value.reason:
            event["logger"].exception("The verdict failed, and will be asked again.")
        message = stable_text(f"{type(error).__name__}: {error}")
        return Reason.VERDICT_RETRYING.saying(message)
    if isinstance(answer, State):
        return answer
    return Reason.VERDICT_FAILED.saying(
        f"The verdict returned a {type(answer).__name__}, not a State."
    )


def stable_text(text: str) -> str:
    """Short, and without the parts that differ each time, since each new text costs a write."""
    return truncate(_MEMORY_ADDRESS.sub("", _API_EXCEPTION.sub(_summary, text)), _MESSAGE_BYTES)


def _summary(match: re.Match[str]) -> str:
    summary = f"{match['code']} {match['reason']}"
    if not match["body"]:
        return summary
    return f"{summary}: {ApiError.from_response(int(match['code']), match['body'].encode())}"
