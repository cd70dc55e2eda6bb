"""An operator in the way of kopf's tutorial: handlers for changes, whose results become status."""

import os

import kopf


@kopf.on.create(os.environ["GROUP"], "widgets")
def create_fn(spec, **_):
    return {"colour": spec.get("colour", "none")}


@kopf.on.update(os.environ["GROUP"], "widgets")
def update_fn(spec, **_):
    return {"colour": spec.get("colour", "none")}


@kopf.on.login()
def login(**arguments):
    return kopf.login_via_client(**arguments)
