"""The lint command on files. tests/check/test_harm.py shows the errors' harm on a server."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from specstatus.check.cli import specstatus
from specstatus.check.files import documents
from specstatus.check.rules.catalog import LINT_RULES
from tests.check.widgets import containers, scale, schema, version, widget_crd

ROOT = Path(__file__).parents[3]
FREE_FORM = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
FAULTY = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.check.example, annotations: {controller-gen.kubebuilder.io/version: v1}}
spec:
  names: {kind: Thing, plural: things}
  versions:
    - name: v1
      served: true
      subresources:
        status:
      schema:
        openAPIV3Schema:
          properties:
            größe: {type: string}
            spec: {type: object}
            status: {type: object}
"""


def run(*arguments, stdin=None):
    words = ["lint", *map(str, arguments)]
    result = CliRunner().invoke(
        specstatus, words, stdin, catch_exceptions=False, standalone_mode=False
    )
    return result.return_value, result.stdout


def report(data, *flags):
    code, out = run("-", "--format=json", *flags, stdin=data)
    found = json.loads(out)
    assert code == any(finding["severity"] == "error" for finding in found["findings"])
    return found


def rules(crd, key="findings"):
    return {entry["rule"] for entry in report(json.dumps(crd))[key]}


def refusal(*arguments, stdin=b""):
    """Runs in a process of its own, which a stack overflow would kill."""
    command = [Path(sys.executable).with_name("specstatus"), "lint", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    (line,) = done.stderr.decode().splitlines()
    return line


def status_fields(crd):
    return schema(crd, "status")["properties"]


def item(crd):
    return schema(crd, "status", "conditions")["items"]


def add_column(crd, path, type="string"):
    version(crd)["additionalPrinterColumns"].append({"name": "X", "type": type, "jsonPath": path})


def drop_conditions(crd):
    del status_fields(crd)["conditions"]
    version(crd)["additionalPrinterColumns"][0]["jsonPath"] = ".status.note"


def drop_generation_and_default(crd):
    del status_fields(crd)["observedGeneration"], schema(crd, "status")["default"]


def generated(crd, status, subresources):
    """As controller-gen writes it for a Go type with an empty status, or none."""
    crd["metadata"]["annotations"] = {"controller-gen.kubebuilder.io/version": "v0.16.1"}
    schema(crd)["properties"] = {"spec": schema(crd, "spec"), **status}
    version(crd).update(subresources=subresources, additionalPrinterColumns=[])


def scaffolded(crd):
    status = {"type": "object", "description": "WidgetStatus defines the observed state of Widget"}
    generated(crd, {"status": status}, {"status": {}})
    del crd["metadata"]["annotations"]


def without_spec(crd, **fields):
    schema(crd)["properties"] = {"status": schema(crd, "status"), **fields}
    version(crd)["subresources"] = {"status": {}} if fields else {}


READY = '.status.conditions[?(@.type=="Ready")].status'
SPOILED = [
    ("removed-api", lambda crd: crd.update(apiVersion="apiextensions.k8s.io/v1beta1")),
    ("top-level-status", lambda crd: crd.update(status=None)),
    ("status-subresource-missing", lambda crd: version(crd)["subresources"].pop("status")),
    ("status-subresource-null", lambda crd: version(crd)["subresources"].update(status=None)),
    ("status-required", lambda crd: schema(crd).update(required=["status"])),
    ("extra-root-field", lambda crd: schema(crd)["properties"].update(data={})),
    ("status-phase", lambda crd: status_fields(crd).update(phase={"type": "string"})),
    ("status-field-required", lambda crd: schema(crd, "status").update(required=["note"])),
    ("observed-generation-absent", lambda crd: status_fields(crd).pop("observedGeneration")),
    (
        "observed-generation-type",
        lambda crd: status_fields(crd)["observedGeneration"].update(type="string"),
    ),
    ("finished-before-observed", lambda crd: schema(crd, "status").pop("default")),
    ("finished-before-observed", lambda crd: schema(crd, "status").update(default={})),
    ("conditions-missing", drop_conditions),
    (
        "conditions-not-map-list",
        lambda crd: status_fields(crd)["conditions"].pop("x-kubernetes-list-type"),
    ),
    ("conditions-not-standard", lambda crd: item(crd)["properties"].pop("observedGeneration")),
    ("conditions-not-standard", lambda crd: item(crd)["required"].remove("reason")),
    (
        "conditions-not-standard",
        lambda crd: item(crd)["properties"]["status"].update(enum=[True, False, "Unknown"]),
    ),
    ("scale-path-invalid", lambda crd: scale(crd).pop("statusReplicasPath")),
    ("scale-path-invalid", lambda crd: scale(crd).update(labelSelectorPath=".metadata.name")),
    ("scale-path-unresolved", lambda crd: status_fields(crd).pop("replicas")),
    ("scale-path-unresolved", lambda crd: status_fields(crd)["selector"].update(type="object")),
    ("selector-missing", lambda crd: scale(crd).pop("labelSelectorPath")),
    ("replicas-no-default", lambda crd: schema(crd, "spec").pop("default")),
    ("replicas-minimum", lambda crd: schema(crd, "spec", "replicas").update(minimum=1)),
    ("printer-column-unresolved", lambda crd: add_column(crd, ".spec.color")),
    ("printer-column-unresolved", lambda crd: add_column(crd, "spec.colour")),
    ("printer-column-unresolved", lambda crd: add_column(crd, ".spec.colour", "integer")),
    ("printer-column-unresolved", lambda crd: add_column(crd, ".metadata.created")),
    ("printer-column-unresolved", lambda crd: add_column(crd, ".status.conditions.status")),
    ("printer-column-unresolved", lambda crd: add_column(crd, READY.replace('"', r"\""))),
    ("printer-column-unresolved", lambda crd: add_column(crd, READY.replace('"', ""))),
    ("printer-column-unresolved", lambda crd: add_column(crd, READY.replace("type", "name"))),
    ("observed-generation-absent", drop_generation_and_default),
    ("status-phase", lambda crd: drop_conditions(crd) or status_fields(crd).update(phase={})),
    ("status-pruned", lambda crd: schema(crd, "status").pop("properties")),
    ("status-pruned", lambda crd: schema(crd)["properties"].pop("status")),
    ("printer-column-no-status", lambda crd: version(crd).pop("additionalPrinterColumns")),
]
STILL_RIGHT = [
    lambda crd: generated(crd, {"status": {"type": "object"}}, {"status": {}}),
    lambda crd: generated(crd, {"status": {"type": "object"}}, {}),
    lambda crd: generated(crd, {}, {"status": {}}),
    scaffolded,
    lambda crd: generated(crd, {"data": {"type": "string"}}, {}),
    lambda crd: without_spec(crd, rules={"type": "string"}),
    without_spec,
    lambda crd: crd.update(status={}) or crd["metadata"].update(uid="from a server"),
    lambda crd: crd["spec"].update(scope="Cluster"),
    lambda crd: schema(crd, "spec").update(required=["colour"], default=None),
    lambda crd: add_column(crd, r".metadata.labels.app\.kubernetes\.io/name"),
    lambda crd: add_column(crd, ".metadata.ownerReferences[0].name"),
    lambda crd: add_column(crd, ".status.conditions[-1:].lastTransitionTime", "date"),
    lambda crd: add_column(crd, ".status.conditions[?(@.type == 'a.b/C')].reason"),
    lambda crd: add_column(crd, ".spec['replicas']"),
    lambda crd: schema(crd).update(required=["spec"]) or schema(crd, "spec").pop("default"),
    lambda crd: schema(crd, "status").update(
        default={"conditions": [{"type": "Ready", "status": "Unknown"}]}
    ),
    lambda crd: crd["spec"]["versions"].append(
        {"name": "v0", "served": False, "subresources": {"status": None}}
    ),
]


@pytest.mark.parametrize(("rule", "spoil"), SPOILED)
def test_one_fault_draws_one_rule(rule, spoil):
    crd = widget_crd()
    spoil(crd)
    assert rules(crd) == {rule}


def test_every_rule_is_drawn_by_a_test():
    drawn_below = {"unreadable-file"}
    assert {rule for rule, _ in SPOILED} | drawn_below == set(LINT_RULES)


@pytest.mark.parametrize("vary", STILL_RIGHT)
def test_other_right_forms_draw_nothing(vary):
    crd = widget_crd()
    vary(crd)
    assert rules(crd) == set()


def test_a_status_may_require_its_only_field():
    crd = widget_crd()
    schema(crd, "status").update(properties={"note": {"type": "string"}}, required=["note"])
    assert "status-field-required" not in rules(crd)


def test_the_deploy_folder_draws_nothing():
    found = json.loads(run(ROOT / "deploy", "--format=json")[1])
    assert (found["findings"], found["not_judged"]) == ([], [])
    assert found["crds"] >= 1


def test_a_free_form_status_is_not_judged():
    crd = widget_crd()
    schema(crd)["properties"]["status"] = FREE_FORM | {"default": {"observedGeneration": -1}}
    assert rules(crd) == set()
    assert rules(crd, "not_judged") == {
        "observed-generation-absent",
        "conditions-missing",
        "scale-path-unresolved",
        "printer-column-unresolved",
    }


@pytest.mark.parametrize("root", [FREE_FORM, None])
@pytest.mark.parametrize("kept", [(), ("scale",)])
def test_a_free_form_kind_whose_subresources_lack_status_gets_a_warning(root, kept):
    crd = widget_crd()
    version(crd)["schema"] = {"openAPIV3Schema": root}
    version(crd)["subresources"] = {name: scale(crd) for name in kept}
    found = report(json.dumps(crd), "--ignore=replicas-no-default")
    (finding,) = found["findings"]
    assert (finding["rule"], finding["severity"]) == ("status-subresource-missing", "warning")
    assert finding["rule"] not in {entry["rule"] for entry in found["not_judged"]}


def test_a_free_form_kind_with_no_subresources_at_all_is_not_judged():
    crd = widget_crd()
    version(crd)["schema"] = {"openAPIV3Schema": FREE_FORM}
    del version(crd)["subresources"]
    assert rules(crd) == set()
    assert "status-subresource-missing" in rules(crd, "not_judged")


def test_each_served_version_is_judged():
    crd = widget_crd()
    crd["spec"]["versions"].append(copy.deepcopy(version(crd)) | {"name": "v2", "subresources": {}})
    (finding,) = report(json.dumps(crd))["findings"]
    assert finding["subject"] == "widgets.check.example/v2"


def test_v1beta1_is_judged_where_it_keeps_its_parts():
    crd = widget_crd() | {"apiVersion": "apiextensions.k8s.io/v1beta1"}
    (only,) = crd["spec"].pop("versions")
    columns = [{"name": "Note", "type": "string", "JSONPath": ".status.note"}]
    crd["spec"] |= {"version": "v1", "validation": only["schema"]}
    crd["spec"]["additionalPrinterColumns"] = columns
    assert rules(crd) == {"removed-api", "status-subresource-missing"}


def places(data):
    return [(finding["rule"], finding["line"]) for finding in report(data)["findings"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_people_save_it_gives_the_same_findings(encoding, newline):
    text = FAULTY + "---\n# nothing\n---\nkind: Note\nwhen: 2020-13-45\nenum: [=, 0x_]\n---\n"
    saved = text.replace("\n", newline).encode(encoding)
    assert places(saved) == [("status-subresource-null", 10), ("extra-root-field", 14)]


def test_lists_arrays_and_tabs():
    crd = yaml.safe_load(FAULTY)
    for wrapped in ([crd], {"kind": "List", "items": [{"kind": "Secret"}, None, crd]}):
        found = report(json.dumps(wrapped, indent="\t"))["findings"]
        assert {one["rule"] for one in found} == {"status-subresource-null", "extra-root-field"}


@pytest.mark.parametrize("escaped", [True, False])
def test_json_may_hold_what_yaml_may_not(escaped):
    crd, name = widget_crd(), "\N{ROCKET}\x7f\x85\x9b" + r"\ud83d\ude80"
    schema(crd)["properties"][name] = {}
    (finding,) = report(json.dumps(crd, ensure_ascii=escaped).encode())["findings"]
    assert f"the field {name}." in finding["message"]


def test_merge_keys_yield_to_a_mappings_own():
    text = FAULTY.replace("- name: v1", "- &first\n      name: v1")
    text += "    - {name: v2, <<: *first}\n    - {<<: [*first], name: v3, subresources: {}}\n"
    found = [one for one in report(text)["findings"] if one["severity"] == "error"]
    assert [(one["subject"][-2:], one["line"]) for one in found] == [("v1", 11), ("v2", 11)]


def test_text_names_file_line_and_fix_and_spells_out_control_characters(tmp_path):
    file = tmp_path / "a b.yaml"
    file.write_text(FAULTY.replace("größe", r'"\e[2J"'))
    code, out = run(file, file)
    assert code == 1
    assert out.startswith(f"{file}:10: error status-subresource-null (things.check.example/v1)\n")
    assert re.search("^  Fix: .* write `status: {}`", out, re.M)
    assert r"the field \x1b[2J." in out
    assert out.endswith("1 CRD: 1 error, 1 warning.\n")


def test_long_text_states_each_rule_once_with_its_count():
    out = run("-", stdin="---\n".join([FAULTY] * 3))[1]
    assert out.count("The subresource is null.") == 3
    assert out.count("Fix: ") == 2
    assert out.index("By rule:\n  status-subresource-null: 3 errors") > out.rindex("<stdin>")


def test_strict_fails_on_a_warning():
    flags = ("-", "--ignore=status-subresource-null")
    assert run(*flags, stdin=FAULTY)[0] == 0
    assert run(*flags, "--strict", stdin=FAULTY)[0] == 1
    assert run("-", "--strict", stdin=json.dumps(widget_crd()))[0] == 0


def test_a_charts_templates_are_not_judged_and_braces_excuse_no_other_file(tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "a.yaml").write_text("a: {{ .Values.a }}\n")
    (tmp_path / "templates" / "b.yaml").write_text("a: '{{ .Values.a }}'\nb: 1\n c: 2\n")
    (tmp_path / "crd.yaml").write_text(json.dumps(widget_crd()))
    code, out = run(tmp_path)
    assert (code, out.count("helm template CHART")) == (0, 1)
    assert out.endswith("1 CRD: 0 errors, 0 warnings, 2 not judged.\n")
    (tmp_path / "templates" / "b.yaml").rename(tmp_path / "b.yaml")
    assert "error unreadable-file" in run(tmp_path)[1]


def test_sarif_is_valid_and_points_at_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my crds").mkdir()
    (tmp_path / "my crds" / "größe.yaml").write_text(FAULTY, encoding="utf-8")
    (tmp_path / "my crds" / "patch.yaml").write_text(FAULTY.replace("names:", "x:"), "utf-8")
    (tmp_path / "unreadable.yaml").write_bytes(b"\xff")
    code, out = run(tmp_path, "-", "--format=sarif", stdin=FAULTY)
    log = json.loads(out)
    standard = json.loads(Path(__file__).with_name("sarif").joinpath("schema.json").read_bytes())
    jsonschema.validate(log, standard, format_checker=jsonschema.FormatChecker())
    (only,) = log["runs"]
    first, second, *_ = only["results"]
    assert (code, first["ruleId"], second["level"]) == (1, "unreadable-file", "error")
    assert only["tool"]["driver"]["rules"][second["ruleIndex"]]["id"] == second["ruleId"]
    assert second["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20crds/gr%C3%B6%C3%9Fe.yaml"},
        "region": {"startLine": 10},
    }
    assert len(only["invocations"][0]["toolExecutionNotifications"]) == 1


def test_sarif_names_its_schema_and_no_text_becomes_a_placeholder_or_a_link():
    log = json.loads(run("-", "--format=sarif", stdin=FAULTY.replace("größe", r"x{0}\[a](1)"))[1])
    assert log["$schema"].endswith("/sarif-schema-2.1.0.json")
    texts = [parent[key] for parent, key in containers(log) if key == "text"]
    assert any(r"x{{0}}\\\[a\](1)" in text for text in texts)
    assert any("`status: {{}}`" in text for text in texts)
    assert [text for text in texts if re.search("[{}]", re.sub("{{|}}", "", text))] == []


@pytest.mark.parametrize("subresources", [{}, {"status": None}])
def test_a_fix_that_adds_the_subresource_gives_the_order_and_what_is_dropped(subresources):
    crd = widget_crd()
    version(crd)["subresources"] = subresources
    (finding,) = report(json.dumps(crd))["findings"]
    warning, found, steps = finding["fix"].partition("status: {}")
    assert found
    assert "main endpoint" in warning
    assert "probe --run" in warning
    assert "Stop the operator, change the CRD, and start it" in steps
    assert "a restore drops the status" in steps


def test_an_ignored_error_does_not_fail():
    found = report(FAULTY, "--ignore=status-subresource-null")["findings"]
    assert [finding["rule"] for finding in found] == ["extra-root-field"]


def test_a_broken_file_fails_the_run_but_hides_no_other(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git" / "hidden.yaml").write_text("[")
    (tmp_path / "broken.yml").write_text("a: 1\n b: 2\n")
    (tmp_path / "good.JSON").write_text(json.dumps(widget_crd()))
    code, out = run(tmp_path, "--format=json")
    (finding,) = json.loads(out)["findings"]
    assert (code, json.loads(out)["crds"]) == (1, 1)
    assert (finding["rule"], finding["line"]) == ("unreadable-file", 2)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
REFUSED = {
    "holds no CustomResourceDefinition": "kind: ConfigMap",
    "lacks spec.names": FAULTY.replace("names:", "nothing:"),
    "<stdin>:2: It is not valid YAML": "a: 1\n\tb: 2",
    "helm template CHART": "{{- if .Values.crds }}\n" + FAULTY,
    "It is a Helm template": FAULTY.replace("name: v1", "name: {{ .Values.version }}"),
    "not UTF-8 or UTF-16": FAULTY.encode("latin-1"),
    " nest": "[" * 1_000_000,  # Newer builds of libyaml refuse it first, in their own words.
    "nests deeper than the limit": "- " * 1_000_000,
    "nests deeper than the limit of 200": CHAIN,
    "aliases expand past": BOMB,
    "contains itself": "&a [*a]",
    "has no anchor": "a: &a 1\n---\nb: *a",
    "<< takes a mapping": "<<: 1",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_input_that_cannot_be_judged_is_refused_with_its_cause(cause):
    data = REFUSED[cause]
    assert cause in refusal("-", stdin=data if isinstance(data, bytes) else data.encode())


def test_wrong_arguments_are_refused(tmp_path):
    assert "does not exist" in refusal(tmp_path / "none.yaml")
    assert "Did you mean status-phase?" in refusal(tmp_path, "--ignore=status-fase")
    with (tmp_path / "large.yaml").open("wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    assert "larger than the limit" in refusal(tmp_path)


@settings(max_examples=200, deadline=None)
@given(st.data())
def test_no_misplaced_value_crashes_it(data):
    crd = widget_crd()
    junk = st.sampled_from(["null", "true", "-1", "1.5", '""', '"x"', "[]", "[[], {}]", '{"a": 1}'])
    for _ in range(3):
        spots = list(containers(crd))
        parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        parent[key] = json.loads(data.draw(junk))
    assert report(json.dumps([crd, widget_crd()]))["crds"] in (1, 2)


def test_lint_does_not_load_the_kubernetes_client():
    program = "import sys, specstatus.check.cli; sys.exit('kubernetes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_pre_commit_hook_passes_a_kustomization_and_fails_a_faulty_crd():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert re.search(hook["files"], "config/crd/bases/things.yaml")
    program, command, *flags = hook["entry"].split()
    assert (program, command) == ("specstatus", "lint")
    assert run(*flags, "-", stdin="kind: Kustomization")[0] == 0
    assert run(*flags, "-", stdin=FAULTY)[0] == 1
