"""Calls an author's function as kopf would."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any


async def call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> object:
    """A sync function may block, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(**arguments)
    result = await asyncio.to_thread(function, **arguments)
    return await result if inspect.isawaitable(result) else result
