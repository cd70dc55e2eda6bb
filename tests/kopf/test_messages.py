"""An exception's text is the same for the same failure, since each new text costs a write."""

import pytest
from kubernetes.client import ApiException

from specstatus.kopf.callbacks import stable_text


def api_exception(body):
    error = ApiException(status=403, reason="Forbidden")
    error.headers, error.body = {"Audit-Id": "0fd1"}, body
    return str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (api_exception('{"message":"No quota."}\n'), "403 Forbidden: No quota."),
        (api_exception(None), "403 Forbidden"),
        (api_exception("<html>\n</html>"), "403 Forbidden: HTTP 403: <html>\n</html>"),
        ("Cannot scale: " + api_exception('{"message":"No."}'), "Cannot scale: 403 Forbidden: No."),
        ("<HTTPSConnection object at 0x7f8c>: refused", "<HTTPSConnection object>: refused"),
        ("Bad byte at 0x1f", "Bad byte at 0x1f"),
        ("ü" * 2000, "ü" * 1024),
    ],
    ids=["status", "no body", "page", "wrapped", "address", "other number", "long"],
)
def test_what_differs_each_time_is_left_out(text, message):
    assert stable_text(text).strip() == message
