"""Which of kopf's and the event loop's records reach our log."""

import logging

import pytest

from specstatus.controller.watch.kopf.setup import pass_on_kopfs_errors

CLOSING = (
    "an error occurred during closing of asynchronous generator"
    " <async_generator object {} at 0x7f>\nasyncgen: ..."
)
TLS = (
    "Fatal error on SSL protocol\nprotocol: <uvloop.loop.SSLProtocol object at 0x7f>"
    "\ntransport: <TCPTransport closed={} reading=False 0x55>"
)


@pytest.mark.parametrize(
    ("logger", "message", "is_shown"),
    [
        ("asyncio", CLOSING.format("infinite_watch"), False),
        ("asyncio", CLOSING.format("the_authors_own"), True),
        ("asyncio", TLS.format(True), False),
        ("asyncio", TLS.format(False), True),
        ("asyncio", "Task exception was never retrieved", True),
        ("kopf._cogs.clients.watching", "Request attempt #1 failed; will retry", False),
        ("kopf.objects", "Handler 'foos' failed with an exception", True),
    ],
)
def test_only_teardown_noise_and_repeats_are_dropped(
    caplog, monkeypatch, logger, message, is_shown
):
    for handler in logging.getLogger().handlers:  # pytest's, which later tests use too.
        monkeypatch.setattr(handler, "filters", [])
    pass_on_kopfs_errors()
    logging.getLogger(logger).error(message)
    assert caplog.messages == [message] * is_shown
