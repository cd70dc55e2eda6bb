"""The rules that a CRD manifest shows by itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from specstatus.check.lint.schema import Place, is_free_form, json_path_steps, requires, resolve
from specstatus.check.rules.catalog import Finding, NotJudged
from specstatus.check.rules.kstatus import verdict
from specstatus.check.rules.reading import as_dict, as_list

_API = "apiextensions.k8s.io/v1"
_ROOT_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")
_SCALE_PATHS = {
    "specReplicasPath": (("spec",), "integer"),
    "statusReplicasPath": (("status",), "integer"),
    "labelSelectorPath": (("spec", "status"), "string"),
}
_DOTTED = re.compile(r"(\.[^.\[\]\s]+){2,}")
# The field types that a column of each type shows. A string column shows any.
_SHOWN = {
    "integer": ("integer", "number"),
    "number": ("integer", "number"),
    "boolean": ("boolean",),
    "date": ("string",),
}

# A rule, where it is broken, and how. With no place: a rule that cannot be judged, and why.
_Verdicts = Iterator[tuple[str, Place | None, str]]


@dataclass(frozen=True)
class _Version:
    name: str
    place: Place
    root: Place
    subresources: Place
    columns: Place


def is_crd(document: Place) -> bool:
    in_group = str(document["apiVersion"].value).startswith("apiextensions.k8s.io/")
    return in_group and document["kind"].value == "CustomResourceDefinition"


def is_whole(crd: Place) -> bool:
    """False for a kustomize patch, which has a CRD's header and only part of its spec."""
    return bool(crd["spec"]["names"] and (crd["spec"]["versions"] or crd["spec"]["version"]))


def judge_crd(crd: Place, file: str) -> Iterator[Finding | NotJudged]:
    name = str(crd["metadata"]["name"].value or "unnamed")[:253]
    parts = [(name, _manifest(crd))]
    parts += [(f"{name}/{version.name}", _version(version)) for version in _served_versions(crd)]
    for subject, verdicts in parts:
        for rule, place, text in verdicts:
            if place is None:
                yield NotJudged(rule, subject, text)
            else:
                yield Finding(rule, subject, text, file, place.line)


def _served_versions(crd: Place) -> Iterator[_Version]:
    spec = crd["spec"]
    versions = spec["versions"].entries()
    # In v1beta1, what the versions share may stand once, in the spec.
    shared = Place(None, spec.line) if crd["apiVersion"].value == _API else spec
    for version in versions or [shared]:
        if version["served"].value is False:
            continue

        def either(own: str, common: str, version: Place = version) -> Place:
            return shared[common] if shared[common] and not version[own] else version[own]

        yield _Version(
            str(either("name", "version").value)[:63],
            version,
            either("schema", "validation")["openAPIV3Schema"],
            either("subresources", "subresources"),
            either("additionalPrinterColumns", "additionalPrinterColumns"),
        )


def _manifest(crd: Place) -> _Verdicts:
    if crd["apiVersion"].value != _API:
        yield "removed-api", crd["apiVersion"], f"It uses {crd['apiVersion'].value}."
    if "status" in crd:
        yield "top-level-status", crd["status"], "The manifest has a status of its own."


def _version(version: _Version) -> _Verdicts:
    if "status" in version.subresources and not version.subresources["status"]:
        yield "status-subresource-null", version.subresources["status"], "The subresource is null."
    if not version.root:
        yield "all", None, "It has no schema."
        return
    fields = version.root["properties"]
    for name in fields.names():
        if name not in _ROOT_FIELDS:
            yield "extra-root-field", fields[name], f"The root has the field {name}."
    yield from _status(version)
    yield from _scale(version)
    yield from _columns(version)


def _status(version: _Version) -> _Verdicts:
    root, switch = version.root, version.subresources["status"]
    status = root["properties"]["status"]
    if not status:
        if is_free_form(root):
            rule = "conditions-missing" if switch else "status-subresource-missing"
            yield rule, None, "The schema is free-form, and does not say what status holds."
        elif switch:
            yield "status-pruned", switch, "The subresource is on, but the schema has no status."
        return
    if "status" not in version.subresources:
        yield "status-subresource-missing", status, "There is a status but no status subresource."
    if switch and requires(root, "status"):
        yield "status-required", root["required"], "The root requires status."
    is_object = status["type"].value == "object"
    if is_object and not status["properties"].names() and resolve(status, ["x"]) == "pruned":
        yield "status-pruned", status, "status declares no fields."
        return
    fields = status["properties"]
    if fields["phase"]:
        yield "status-phase", fields["phase"], "status has a phase."
    names = (name for name in as_list(status["required"].value) if isinstance(name, str))
    if required := [name for name in names if not fields[name]["default"]]:
        yield "status-field-required", status["required"], f"status requires {', '.join(required)}."
    for name, rule, judge in (
        ("observedGeneration", "observed-generation-absent", _observed_generation),
        ("conditions", "conditions-missing", _conditions),
    ):
        if fields[name]:
            yield from judge(fields[name])
        elif resolve(status, [name]) == "pruned":
            yield rule, status, f"status has no {name}."
        else:
            yield rule, None, f"status is free-form, so it may hold {name}."
    yield from _new_object(status)


def _observed_generation(field: Place) -> _Verdicts:
    type, format = field["type"].value, field["format"].value
    if type != "integer" or format not in (None, "int64"):
        has = f"format {format}" if type == "integer" else f"type {type}"
        yield "observed-generation-type", field, f"status.observedGeneration has the {has}."


def _new_object(status: Place) -> _Verdicts:
    defaulted = {}
    if status["default"]:  # The defaults of its fields apply only where there is a status.
        fields = status["properties"]
        defaulted = {name: fields[name]["default"].value for name in fields.names()}
        defaulted |= as_dict(status["default"].value)
    if verdict({"metadata": {"generation": 1}, "status": defaulted}) == "Current":
        yield "finished-before-observed", status, "kstatus calls a new object Current."


def _conditions(conditions: Place) -> _Verdicts:
    if conditions["type"].value != "array":
        yield "conditions-not-standard", conditions, "status.conditions is not a list."
        return
    is_map = conditions["x-kubernetes-list-type"].value == "map"
    if not is_map or conditions["x-kubernetes-list-map-keys"].value != ["type"]:
        yield "conditions-not-map-list", conditions, "status.conditions is not keyed on type."
    item = conditions["items"]
    fields = item["properties"]
    if is_free_form(item) and not fields.names():
        yield "conditions-not-standard", None, "The conditions are free-form."
        return
    types = dict.fromkeys(_CONDITION_FIELDS, "string") | {"observedGeneration": "integer"}
    differences = {
        "lacks": [name for name in types if resolve(item, [name]) == "pruned"],
        "has the wrong type for": [
            name for name in types if fields[name] and fields[name]["type"].value != types[name]
        ],
        "does not require": [
            name for name in _CONDITION_FIELDS if fields[name] and not requires(item, name)
        ],
    }
    faults = [f"{how} {', '.join(names)}" for how, names in differences.items() if names]
    values = as_list(fields["status"]["enum"].value)
    if any(isinstance(value, bool) for value in values):
        faults.append("has True and False unquoted, which makes them booleans")
    elif fields["status"] and sorted(map(str, values)) != ["False", "True", "Unknown"]:
        faults.append("does not limit status to True, False and Unknown")
    if faults:
        yield "conditions-not-standard", item, f"A condition {'; '.join(faults)}."


def _scale(version: _Version) -> _Verdicts:
    scale = version.subresources["scale"]
    if not scale:
        return
    for key, (parents, type) in _SCALE_PATHS.items():
        place = scale[key]
        path = str(place.value or "")
        steps = path.split(".")[1:]
        if not path and key == "labelSelectorPath":
            yield "selector-missing", scale, "The scale subresource has no labelSelectorPath."
        elif not _DOTTED.fullmatch(path) or steps[0] not in parents:
            yield "scale-path-invalid", place, f"{key} is {path or 'missing'}."
        elif (field := resolve(version.root, steps)) == "pruned":
            yield "scale-path-unresolved", place, f"{key} is {path}, which the schema lacks."
        elif isinstance(field, Place) and field["type"].value not in (type, *_also_fits(type)):
            has = field["type"].value
            yield "scale-path-unresolved", place, f"{key} is {path}, which has the type {has}."
        else:
            if field == "free-form":
                yield "scale-path-unresolved", None, f"{path} is in a free-form part."
            if key == "specReplicasPath":
                yield from _wanted_replicas(version.root, steps)


def _also_fits(type: str) -> tuple[str | None, ...]:
    """A field with no type is int-or-string or free-form, and a number takes whole ones too."""
    return (None, "number") if type == "integer" else (None,)


def _wanted_replicas(root: Place, steps: list[str]) -> _Verdicts:
    schema, optional = root, None
    for depth, step in enumerate(steps, 1):
        parent, schema = schema, schema["properties"][step]
        if not schema["default"] and not requires(parent, step):
            optional = schema, depth
    if optional:
        path = ".".join(steps[: optional[1]])
        yield "replicas-no-default", optional[0], f".{path} has no default and is not required."
    minimum = schema["minimum"].value
    if isinstance(minimum, int | float) and (
        minimum > 0 or (minimum == 0 and schema["exclusiveMinimum"].value)
    ):
        yield "replicas-minimum", schema["minimum"], f".{'.'.join(steps)} cannot be 0."


def _columns(version: _Version) -> _Verdicts:
    shows_status = False
    for column in version.columns.entries():
        place = column["jsonPath"] or column["JSONPath"]  # The second is v1beta1's.
        path, type = str(place.value or ""), str(column["type"].value)
        reads = f"The column {column['name'].value} reads {path or 'nothing'}"
        shows_status |= path.startswith(".status")
        if not path.startswith("."):
            yield "printer-column-unresolved", place, f"{reads}, but a path starts with a dot."
        elif (steps := json_path_steps(path)) is None:
            yield "printer-column-unresolved", None, f"{reads}, which lint cannot follow."
        elif (field := resolve(version.root, steps)) == "pruned":
            yield "printer-column-unresolved", place, f"{reads}, which the schema lacks."
        elif not isinstance(field, Place):
            yield "printer-column-unresolved", None, f"{reads}, which is in a free-form part."
        elif type in _SHOWN and (has := field["type"].value) not in (None, *_SHOWN[type]):
            yield "printer-column-unresolved", place, f"{reads} as {type}, but its type is {has}."
    if version.root["properties"]["status"] and not shows_status:
        place = version.columns or version.place
        yield "printer-column-no-status", place, "No printer column reads the status."
