"""Keeps our part of the status out of the way of kopf and the operator's change handlers.

Otherwise each write of ours would start an update for a handler that watches the status. A handler
would also take our observedGeneration for its own mark of finished work, edit our Ready, or
conclude from a status that is not empty that it has been there before.
"""

from collections.abc import Mapping
from typing import Any

import kopf

from specstatus import Json
from specstatus.conditions import OWN_TYPES
from specstatus.kopf.field_owners import NOTHING_OBSERVED, Author, Authors, conditions_of, status_of


def without_ours(whole: Mapping[str, Any], authors: Authors, *, keep_list: bool) -> Json:
    """Of a body or an essence. A list that held only our conditions goes, unless `keep_list`."""
    status = dict(status_of(whole))
    is_default = status.get("observedGeneration") == NOTHING_OBSERVED
    if is_default or authors.may_write_observed_generation():
        status.pop("observedGeneration", None)
    present = authors.conditions_by(Author.HELPER)
    if ours := [c for c in conditions_of(whole) if c in present or authors.recognises(c)]:
        status["conditions"] = [c for c in status["conditions"] if c not in ours]
        if not status["conditions"] and not keep_list:
            del status["conditions"]
    if status == status_of(whole):
        return dict(whole)
    others = {key: value for key, value in whole.items() if key != "status"}
    return {**others, "status": status} if status else others


def put_back(authors: Authors, patch: kopf.Patch) -> None:
    """A handler that writes the list of conditions would else remove those that it did not see."""
    listed = status_of(patch).get("conditions")
    if not isinstance(listed, list) or listed != conditions_of(patch):
        return
    types = [condition.get("type") for condition in listed]
    if any(type in OWN_TYPES for type in types):
        types += OWN_TYPES
    ours = [dict(c) for c in authors.conditions_by(Author.HELPER) if c["type"] not in types]
    # A new list, since the handler's own may be a constant of its module.
    patch["status"]["conditions"] = listed + ours
