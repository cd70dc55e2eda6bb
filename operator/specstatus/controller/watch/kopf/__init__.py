"""All that touches kopf. test_what_we_assume_of_kopf.py fails if kopf changes under it."""

import sys

# kopf imports these clients if they are installed, for logins and helpers that we do not use. That
# is half of our start-up time and a quarter of our memory, so it is told that they are absent.
_unused = {"kubernetes", "kubernetes_asyncio", "pykube"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_unused))  # type: ignore[arg-type]
try:
    import kopf  # noqa: F401
finally:
    for _name in _unused:
        del sys.modules[_name]
