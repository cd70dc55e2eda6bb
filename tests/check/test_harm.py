"""Each error of lint, beside the harm that it predicts on a real server."""

import json
import re

import pytest
import yaml

from specstatus.check.lint.command import lint
from specstatus.check.report import Report
from specstatus.errors import ApiError
from tests.check.widgets import CRDS, condition, install, scale, schema, version, widget, widget_crd

# The server holds the first create of each new kind for two seconds.
pytestmark = pytest.mark.slow


@pytest.fixture
def crd(group):
    return widget_crd(group)


@pytest.fixture
def errors(crd, tmp_path):
    def of_the_crd():
        (tmp_path / "crd.json").write_text(json.dumps(crd))
        return {found.rule for found in findings(tmp_path) if found.severity == "error"}

    return of_the_crd


def findings(path):
    return Report.of(lint([str(path)])[1]).findings


def create_one(sandbox, crd, **fields):
    kind = install(sandbox, crd)
    sandbox.api.create(kind.path("default"), widget(kind, **fields))
    return kind.path("default", "w")


def test_the_unspoilt_crd_does_no_harm(sandbox, crd, errors):
    assert errors() == set()
    path = create_one(sandbox, crd)
    written = sandbox.api.merge(f"{path}/status", {"status": {"replicas": 2}})
    assert (written["status"]["replicas"], written["metadata"]["generation"]) == (2, 1)
    read = sandbox.api.get(f"{path}/scale")
    assert (read["spec"]["replicas"], read["status"]["replicas"]) == (1, 2)


@pytest.mark.parametrize(
    ("rule", "subresources"),
    [("status-subresource-missing", {}), ("status-subresource-null", {"status": None})],
)
def test_without_the_subresource_status_is_spec(sandbox, crd, errors, rule, subresources):
    version(crd)["subresources"] = subresources
    assert errors() == {rule}
    path = create_one(sandbox, crd)
    patch = {"status": {"observedGeneration": 1}}
    with pytest.raises(ApiError, match=r"not found|could not find"):
        sandbox.api.merge(f"{path}/status", patch)
    assert sandbox.api.merge(path, patch)["metadata"]["generation"] == 2


def test_v1beta1_is_refused(sandbox, crd, errors):
    crd["apiVersion"] += "beta1"
    assert errors() == {"removed-api"}
    applied = sandbox.kubectl("apply", "-f-", stdin=json.dumps(crd), check=False)
    assert "no matches for kind" in applied.stderr


@pytest.mark.parametrize("status", [{}, {"status": {"type": "object"}}])
def test_an_undeclared_status_is_never_stored(sandbox, crd, errors, status):
    schema(crd)["properties"] = {"spec": schema(crd, "spec"), **status}
    del version(crd)["subresources"]["scale"]
    assert errors() == {"status-pruned"}
    path = create_one(sandbox, crd)
    assert not sandbox.api.merge(f"{path}/status", {"status": {"note": "x"}}).get("status")


@pytest.mark.parametrize("has_default", [False, True])
def test_a_required_status_forbids_every_create(sandbox, crd, errors, has_default):
    schema(crd)["required"] = ["status"]
    if not has_default:
        del schema(crd, "status")["default"]
    assert errors() == {"status-required"}
    with pytest.raises(ApiError, match="status: Required value"):
        create_one(sandbox, crd, status={"note": "x"})


@pytest.mark.parametrize("rule", ["observed-generation-absent", "finished-before-observed"])
def test_the_server_accepts_the_advised_default_beside_a_strict_status(
    sandbox, crd, tmp_path, rule
):
    status = schema(crd, "status")
    fields = status["properties"]
    del status["default"], fields["observedGeneration"]
    status["required"], fields["phase"] = ["phase"], {"type": "string"}
    never_negative = {"observedGeneration": {"type": "integer", "minimum": 0}}
    if rule == "finished-before-observed":
        fields |= never_negative
    (tmp_path / "crd.json").write_text(json.dumps(crd))
    (fix,) = (found.fix for found in findings(tmp_path) if found.rule == rule)

    fields |= never_negative
    status |= yaml.safe_load(re.search("`(default: .*?)`", fix)[1])
    with pytest.raises(ApiError, match=r"default\.phase: Required value"):
        sandbox.api.create(CRDS.path(), crd)
    if "remove any `required` list of status" in fix:
        del status["required"]
    if "any `minimum` of observedGeneration" in fix:
        del fields["observedGeneration"]["minimum"]
    assert sandbox.api.get(create_one(sandbox, crd))["status"] == {"observedGeneration": -1}


@pytest.mark.parametrize("path", ["spec.replicas", ".status.replicas", ".spec", ""])
def test_a_scale_path_outside_its_part_is_refused(sandbox, crd, errors, path):
    scale(crd)["specReplicasPath"] = path
    assert errors() == {"scale-path-invalid"}
    with pytest.raises(ApiError, match="specReplicasPath"):
        sandbox.api.create(CRDS.path(), crd)


def test_a_scale_path_into_a_list_is_never_found(sandbox, crd, errors):
    schema(crd, "spec")["properties"]["sizes"] = {"type": "array", "items": {"type": "integer"}}
    scale(crd)["specReplicasPath"] = ".spec.sizes[0]"
    assert errors() == {"scale-path-invalid"}
    path = create_one(sandbox, crd, spec={"sizes": [1]})
    with pytest.raises(ApiError, match="does not exist"):
        sandbox.api.get(f"{path}/scale")


def test_scaling_through_a_misspelt_path_changes_nothing(sandbox, crd, errors, group):
    scale(crd)["specReplicasPath"] = ".spec.replica"
    assert errors() == {"scale-path-unresolved"}
    path = create_one(sandbox, crd)
    sandbox.kubectl("scale", f"widgets.{group}/w", "--replicas=5", check=False)
    assert sandbox.api.get(path)["spec"] == {"replicas": 1}


def test_a_misspelt_status_path_always_reads_zero(sandbox, crd, errors):
    scale(crd)["statusReplicasPath"] = ".status.replica"
    assert errors() == {"scale-path-unresolved"}
    path = create_one(sandbox, crd)
    sandbox.api.merge(f"{path}/status", {"status": {"replica": 2, "replicas": 2}})
    assert sandbox.api.get(f"{path}/scale")["status"]["replicas"] == 0


@pytest.mark.parametrize("field", [("spec",), ("spec", "replicas")])
def test_without_a_default_scale_is_an_internal_error(sandbox, crd, errors, field):
    del schema(crd, *field)["default"]
    assert errors() == {"replicas-no-default"}
    path = create_one(sandbox, crd)
    with pytest.raises(ApiError) as refusal:
        sandbox.api.get(f"{path}/scale")
    assert refusal.value.code == 500


def test_of_two_equal_keys_kubectl_too_takes_the_last(sandbox, crd, tmp_path):
    text = json.dumps(crd).replace('"status": {}', '"status": {}, "status": null')
    file = tmp_path / "crd.yaml"
    file.write_text(f"---\n{text}")
    assert [found.rule for found in findings(file)] == ["status-subresource-null"]
    stored = json.loads(sandbox.kubectl("create", "-f", file, "-ojson").stdout)
    assert "status" not in version(stored)["subresources"]


FILTERS = [
    '@.type=="Ready"',
    "@.type == 'Ready'",
    '@.type!="a)b"',
    "@.observedGeneration>0",
    "@.reason",
    "@.type==@.type",
    "@['type']==\"Ready\"",
    r"@.type==\"Ready\"",
    "@.type==Ready",
    '@.type="Ready"',
    '@.type=~"Ready"',
    '@.type=="Ready" && @.status=="True"',
    '@.kind=="Ready"',
    "@.status==True",
    "@.status==true",
    '@.observedGeneration=="1"',
    'type=="Ready"',
    '@.type=="Ready',
]
PATHS = [
    *(f".status.conditions[?({text})].status" for text in FILTERS),
    '.status.conditions[?@.type=="Ready"].status',
    '.status["note"]',
    ".status['note']",
    ".status.conditions[0.status",
    r".metadata.labels['a\.b/c']",
]


def test_lint_doubts_exactly_the_columns_that_the_server_leaves_empty(sandbox, crd, tmp_path):
    # One column to a version, since the server drops all those after one that it cannot parse.
    first = version(crd)
    for number, path in enumerate(PATHS, 2):
        columns = [{"name": "X", "type": "string", "jsonPath": path}]
        own = {"name": f"v{number}", "storage": False, "additionalPrinterColumns": columns}
        crd["spec"]["versions"].append(first | own)
    (tmp_path / "crd.json").write_text(json.dumps(crd))
    doubted = {f.subject for f in findings(tmp_path) if f.rule == "printer-column-unresolved"}
    path = create_one(sandbox, crd, metadata={"name": "w", "labels": {"a.b/c": "True"}})
    status = {"note": "True", "conditions": [condition(observedGeneration=1)]}
    sandbox.api.merge(f"{path}/status", {"status": status})
    group = crd["spec"]["group"]
    for number, path in enumerate(PATHS, 2):
        row = sandbox.kubectl("get", f"widgets.v{number}.{group}", "--no-headers").stdout
        assert ("True" not in row) == (f"widgets.{group}/v{number}" in doubted), path
