"""The rules that a CRD manifest shows by itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from specstatus.check.files.documents import Place
from specstatus.check.lint.columns import judge_column
from specstatus.check.lint.schema import is_free_form, requires, resolve
from specstatus.check.rules.catalog import Finding, Judgement, NotJudged
from specstatus.check.rules.fields import as_dict, as_list, kstatus_result

_API = "apiextensions.k8s.io/v1"
_HEADER_FIELDS = ("apiVersion", "kind", "metadata")
_GENERATOR = "controller-gen.kubebuilder.io/version"
# The scaffold's comment on a Go status type, for CRDs that have lost that annotation.
_SCAFFOLDED = re.compile(r"\w+Status defines the observed state of \w+")
_CONDITION_FIELDS = ("type", "status", "reason", "message", "lastTransitionTime")
# Where each may lead, and the types that fit. So does a field with no type, such as int-or-string.
_SCALE_PATHS = {
    "specReplicasPath": (("spec",), ("integer", "number")),
    "statusReplicasPath": (("status",), ("integer", "number")),
    "labelSelectorPath": (("spec", "status"), ("string",)),
}
_DOTTED = re.compile(r"(\.[^.\[\]\s]+){2,}")
# Only a warning, since the kind may have no status at all.
_MAY_BE_LOST = "The schema allows any status, and subresources lacks `status: {}`."

# A rule, where it is broken, and how. With no place: a rule that cannot be judged, and why.
_Faults = Iterator[tuple[str, Place | None, str]]


@dataclass(frozen=True)
class _Version:
    name: str
    place: Place
    root: Place
    subresources: Place
    columns: Place
    is_generated: bool  # from Go types, so the schema has every field that can be written

    @property
    def status(self) -> Place:
        return self.root["properties"]["status"]

    @property
    def stores_no_status(self) -> bool:
        if not self.status:
            return not is_free_form(self.root)
        is_empty = self.status["type"].value == "object" and not self.status["properties"].names()
        return is_empty and resolve(self.status, ["x"]) == "pruned"

    @property
    def may_have_lost_the_subresource(self) -> bool:
        """A tool that drops empty maps takes `status: {}`, and leaves the map around it."""
        is_undeclared = not self.root or (is_free_form(self.root) and not self.status)
        return is_undeclared and bool(self.subresources) and "status" not in self.subresources

    @property
    def prunes_status(self) -> bool:
        """Whether an operator would write a status that the server then drops."""
        is_meant = bool(self.status or self.subresources["status"])
        is_scaffold = _SCAFFOLDED.match(str(self.status["description"].value))
        return is_meant and self.stores_no_status and not (self.is_generated or is_scaffold)


def is_crd(document: Place) -> bool:
    in_group = str(document["apiVersion"].value).startswith("apiextensions.k8s.io/")
    return in_group and document["kind"].value == "CustomResourceDefinition"


def is_whole(crd: Place) -> bool:
    """False for a kustomize patch, which has a CRD's header and only part of its spec."""
    return bool(crd["spec"]["names"] and (crd["spec"]["versions"] or crd["spec"]["version"]))


def judge_crd(crd: Place, file: str) -> Iterator[Judgement]:
    name = str(crd["metadata"]["name"].value or "unnamed")[:253]
    parts = [(name, _manifest(crd))]
    parts += [(f"{name}/{version.name}", _version(version)) for version in _served_versions(crd)]
    for subject, judgements in parts:
        for rule, place, text in judgements:
            if place is None:
                yield NotJudged(rule, subject, text)
            else:
                yield Finding(
                    rule, subject, text, file, place.line, downgraded=text == _MAY_BE_LOST
                )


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
            _GENERATOR in crd["metadata"]["annotations"],
        )


def _manifest(crd: Place) -> _Faults:
    if crd["apiVersion"].value != _API:
        yield "removed-api", crd["apiVersion"], f"It uses {crd['apiVersion'].value}."
    is_from_a_server = crd["metadata"]["uid"] or crd["metadata"]["resourceVersion"]
    if "status" in crd and not is_from_a_server:
        yield "top-level-status", crd["status"], "The manifest has a status of its own."


def _version(version: _Version) -> _Faults:
    if "status" in version.subresources and not version.subresources["status"]:
        yield "status-subresource-null", version.subresources["status"], "The subresource is null."
    if version.may_have_lost_the_subresource:
        yield "status-subresource-missing", version.subresources, _MAY_BE_LOST
    if not version.root:
        yield "all", None, "It has no schema."
        return
    fields = version.root["properties"]
    if fields["spec"] and fields["status"]:  # The conventions leave other kinds free.
        for name in fields.names():
            if name not in (*_HEADER_FIELDS, "spec", "status"):
                yield "extra-root-field", fields[name], f"The root has the field {name}."
    yield from _status(version)
    yield from _scale(version)
    yield from _columns(version)


def _status(version: _Version) -> _Faults:
    root, status, switch = version.root, version.status, version.subresources["status"]
    if not status:
        if is_free_form(root):
            rule = "conditions-missing" if version.subresources else "status-subresource-missing"
            yield rule, None, "The schema is free-form, and does not say what status holds."
        elif version.prunes_status:
            yield "status-pruned", switch, "The subresource is on, but the schema has no status."
        return
    if switch and requires(root, "status"):
        yield "status-required", root["required"], "The root requires status."
    if version.prunes_status:
        yield "status-pruned", status, "status declares no fields."
    elif version.stores_no_status:
        return
    # A kind that is only a report has no spec to keep apart from its status, or to fall behind.
    has_spec = is_free_form(root) or set(root["properties"].names()) - {*_HEADER_FIELDS, "status"}
    if has_spec and "status" not in version.subresources:
        yield "status-subresource-missing", status, "There is a status but no status subresource."
    if not version.stores_no_status:
        yield from _status_fields(status)
        if has_spec:
            yield from _observed_generation(status)


def _status_fields(status: Place) -> _Faults:
    fields = status["properties"]
    if fields["phase"]:
        also = "" if fields["conditions"] else " and no conditions"
        yield "status-phase", fields["phase"], f"status has a phase{also}."
    names = (name for name in as_list(status["required"].value) if isinstance(name, str))
    required = [name for name in names if not fields[name]["default"]]
    if required and (len(fields.names()) > 1 or is_free_form(status)):
        yield "status-field-required", status["required"], f"status requires {', '.join(required)}."
    if fields["conditions"]:
        yield from _conditions(fields["conditions"])
    elif resolve(status, ["conditions"]) != "pruned":
        yield "conditions-missing", None, "status is free-form."
    elif not fields["phase"]:
        yield "conditions-missing", status, "status has no conditions."


def _observed_generation(status: Place) -> _Faults:
    field = status["properties"]["observedGeneration"]
    type, format = field["type"].value, field["format"].value
    if resolve(status, ["observedGeneration"]) == "pruned":
        yield "observed-generation-absent", status, "status has no observedGeneration."
        return
    if not field:
        yield "observed-generation-absent", None, "status is free-form."
    elif type != "integer":
        has = f"has the type {type}" if type else "is not limited to integers"
        yield "observed-generation-type", field, f"status.observedGeneration {has}."
        return
    elif format not in (None, "int64"):
        yield "observed-generation-type", field, f"status.observedGeneration has format {format}."
    yield from _new_object(status)


def _new_object(status: Place) -> _Faults:
    defaulted = {}
    if status["default"]:  # The defaults of its fields apply only where there is a status.
        fields = status["properties"]
        defaulted = {name: fields[name]["default"].value for name in fields.names()}
        defaulted |= as_dict(status["default"].value)
    if kstatus_result({"metadata": {"generation": 1}, "status": defaulted}) == "Current":
        yield "finished-before-observed", status, "kstatus calls a new object Current."


def _conditions(conditions: Place) -> _Faults:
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


def _scale(version: _Version) -> _Faults:
    scale = version.subresources["scale"]
    if not scale:
        return
    for key, (parents, types) in _SCALE_PATHS.items():
        place = scale[key]
        path = str(place.value or "")
        steps = path.split(".")[1:]
        if not path and key == "labelSelectorPath":
            yield "selector-missing", scale, "The scale subresource has no labelSelectorPath."
        elif not _DOTTED.fullmatch(path) or steps[0] not in parents:
            yield "scale-path-invalid", place, f"{key} is {path or 'missing'}."
        elif steps[0] == "status" and version.prunes_status:
            continue
        elif (field := resolve(version.root, steps)) == "pruned":
            yield "scale-path-unresolved", place, f"{key} is {path}, which the schema lacks."
        elif isinstance(field, Place) and field["type"].value not in (None, *types):
            has = field["type"].value
            yield "scale-path-unresolved", place, f"{key} is {path}, which has the type {has}."
        else:
            if field == "free-form":
                yield "scale-path-unresolved", None, f"{path} is in a free-form part."
            if key == "specReplicasPath":
                yield from _wanted_replicas(version.root, steps)


def _wanted_replicas(root: Place, steps: list[str]) -> _Faults:
    schema, optional = root, None
    for depth, step in enumerate(steps, 1):
        parent, schema = schema, schema["properties"][step]
        # No object works without a spec that has required fields, and it cannot have a default.
        is_needed = requires(parent, step) or (depth == 1 and as_list(schema["required"].value))
        if not schema["default"] and not is_needed:
            optional = schema, depth
    if optional:
        path = ".".join(steps[: optional[1]])
        yield "replicas-no-default", optional[0], f".{path} has no default and is not required."
    minimum = schema["minimum"].value
    if isinstance(minimum, int | float) and (
        minimum > 0 or (minimum == 0 and schema["exclusiveMinimum"].value)
    ):
        yield "replicas-minimum", schema["minimum"], f".{'.'.join(steps)} cannot be 0."


def _columns(version: _Version) -> _Faults:
    shows_status = False
    for column in version.columns.entries():
        place = column["jsonPath"] or column["JSONPath"]  # The second is v1beta1's.
        path = str(place.value or "")
        reads_status = path.startswith(".status")
        shows_status |= reads_status
        if reads_status and version.prunes_status:
            continue
        if problem := judge_column(version.root, path, str(column["type"].value)):
            reads = f"The column {column['name'].value} reads {path or 'nothing'}"
            if problem.is_certain:
                yield "printer-column-unresolved", place, f"{reads}, {problem.text}."
            else:
                yield "printer-column-unresolved", None, f"A column reads a path {problem.text}."
    if version.status and not version.stores_no_status and not shows_status:
        place = version.columns or version.place
        yield "printer-column-no-status", place, "No printer column reads the status."
