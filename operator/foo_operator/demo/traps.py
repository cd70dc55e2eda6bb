"""The five traps. docs/conventions.md has a section on each."""

import json

from foo_operator.demo.editor import editing
from foo_operator.demo.matrix import TWIN, twin_crd
from foo_operator.demo.stage import Stage
from specstatus.sandbox import wait_for

HEADER = "apiVersion: try.com/v1alpha1\nkind: Foo\nmetadata:\n  name: my-foo\n"
SAY_HELLO = """--type=merge -p '{"status":{"hello":"world"}}'"""


def a_status_edit_vanishes(stage: Stage) -> None:
    stage.heading("1. A status edit vanishes")
    stage.kubectl("apply -f -", manifest=f"{HEADER}status:\n  hello: world\n")
    stage.holds(generation=1, observedGeneration=-1, hello=None)
    stage.why("The main endpoint drops status. -1 says that no operator has looked yet.")

    stage.note("The operator starts.")
    stage.start_operator()
    stage.kubectl("wait foo/my-foo --for=condition=Ready --timeout=60s")
    stage.holds(observedGeneration=1, Ready="True")
    stage.why("It made a Deployment, and reported on it through /status.")

    stage.note("In the editor, we add hello: world under status.")
    stage.kubectl("edit foo/my-foo", env=editing({"status": {"hello": "world"}}))
    stage.holds(generation=1, hello=None)
    stage.why("kubectl says 'edited' because the request succeeded. Nothing was stored.")

    stage.kubectl(f"patch foo/my-foo --subresource=status {SAY_HELLO}")
    stage.holds(generation=1, hello="world")
    stage.why("Status has an endpoint of its own, and writing to it leaves the generation alone.")

    stage.note("A Twin is a Foo whose CRD has no status subresource. We play its operator.")
    twins = stage.sandbox.folder / "twins.json"
    twins.write_text(json.dumps(twin_crd(stage.crd.read_bytes())))
    stage.sandbox.install(twins)
    stage.sandbox.kubectl("create", "-f-", stdin=HEADER.replace("Foo", "Twin"))
    stage.kubectl("""patch twin/my-foo --type=merge -p '{"status":{"observedGeneration":1}}'""")
    stage.holds(TWIN, generation=2, observedGeneration=1)
    stage.why("Here the edit lands, but raises the generation: it can never catch up.")


def managed_fields_are_hidden(stage: Stage) -> None:
    stage.heading("2. kubectl edit --show-managed-fields shows nothing")
    stage.note("In the editor, we look for managedFields, and then type some in.")
    buffer = stage.sandbox.folder / "buffer.yaml"
    forgery = {"metadata": {"managedFields": [{"manager": "me", "operation": "Update"}]}}
    env = editing(forgery) | {"EDIT_COPY": str(buffer)}
    stage.kubectl("edit foo/my-foo --show-managed-fields", env=env)
    stage.holds(generation=1)
    stage.expect("managedFields" not in buffer.read_text(), "no managedFields in the editor")
    managers = [entry["manager"] for entry in stage.read()["metadata"]["managedFields"]]
    stage.expect("me" not in managers, "the edit to be ignored")
    stage.why("edit strips managedFields from the buffer, and again from what you save.")

    stage.kubectl("scale foo/my-foo --replicas=3")
    stage.settle()
    stage.holds(generation=2, replicas=3, hello="world", Ready="True")
    stage.why("/scale writes spec.replicas. hello has survived the operator's status writes.")

    each = '{range .metadata.managedFields[*]}{.manager}{" /"}{.subresource}{"\\n"}{end}'
    owners = stage.kubectl(f"get foo/my-foo --show-managed-fields -o jsonpath='{each}'")
    stage.holds(generation=2)
    stage.expect({"foo-operator /status", "kubectl /scale"} <= set(owners.split("\n")), "owners")
    stage.why("get shows them: each manager, and the subresource that it wrote through.")

    two = f"{HEADER}spec:\n  replicas: 2\n"
    said = stage.kubectl("apply --server-side --field-manager=git -f -", manifest=two, fails=True)
    stage.holds(generation=2, replicas=3)
    stage.expect('subresource "scale"' in said, "a conflict with kubectl scale")
    stage.why("kubectl scale took spec.replicas, as an autoscaler would.")

    stage.kubectl("apply --server-side --field-manager=git --force-conflicts -f -", manifest=two)
    stage.settle()
    stage.holds(generation=3, replicas=2)
    stage.why("Ownership moves by writing the field. Under an autoscaler, leave replicas out.")


def the_subresource_gets_lost(stage: Stage) -> None:
    stage.heading("3. subresources.status: {} gets lost")
    stage.note("We do what a tool does that drops empty maps.")
    removal = '[{"op":"remove","path":"/spec/versions/0/subresources/status"}]'
    stage.kubectl(f"patch crd/foos.try.com --type=json -p '{removal}'")
    complaint = wait_for(lambda: _logged(stage, "no status subresource"), "the operator to notice")
    stage.line("log", complaint)
    stage.holds(generation=3)
    stage.why("The server takes it without a word. The operator says so, and stops writing.")

    said = stage.kubectl(f"patch foo/my-foo --subresource=status {SAY_HELLO}", fails=True)
    stage.holds(generation=3)
    stage.expect("not found" in said, "a 404")
    stage.why("The Foo is there. What is not found is /status.")

    stage.kubectl("apply -f -", pipe_crd=True)
    stage.line("log", wait_for(lambda: _logged(stage, "has cleared"), "the operator to recover"))
    stage.holds(generation=3, Ready="True")
    stage.why("kubectl keeps empty maps. The operator carries on with no restart.")


def what_the_subresources_promise(stage: Stage) -> None:
    stage.heading("4. A stale Ready, and what the subresources promise")
    stale = stage.read()["metadata"]["resourceVersion"]
    stage.kubectl("label foo/my-foo tier=gold")
    stage.holds(generation=3)
    stage.why("The generation counts changes to spec, not to labels or status.")

    version = stage.read()["metadata"]["resourceVersion"]
    stage.kubectl("""patch foo/my-foo --type=merge -p '{"spec":{"replicas":2}}'""")
    stage.holds(generation=3, resourceVersion=version)
    stage.why(f"A write that changes nothing keeps the resourceVersion, {version}.")

    late = json.dumps({"metadata": {"resourceVersion": stale}, "spec": {"replicas": 9}})
    said = stage.kubectl(f"patch foo/my-foo --type=merge -p '{late}'", fails=True)
    stage.holds(generation=3, replicas=2)
    stage.expect("Conflict" in said, "a conflict")
    stage.why("Spec, status and scale share one resourceVersion, and a stale one is refused.")

    for generation, replicas, why in (
        (4, 0, "No pods are wanted and none run, so it is Ready."),
        (5, 1, "And back. Each scale is a new generation, which the operator observes."),
    ):
        stage.kubectl(f"scale foo/my-foo --replicas={replicas}")
        stage.settle()
        stage.holds(generation=generation, replicas=replicas, Ready="True")
        stage.why(why)

    stage.note("The operator stops, and the simulated node holds back the next image.")
    stage.stop_operator()
    stage.sandbox.node.hold("nginx:1.29")
    stage.kubectl("""patch foo/my-foo --type=merge -p '{"spec":{"image":"nginx:1.29"}}'""")
    stage.kubectl("wait foo/my-foo --for=condition=Ready --timeout=2s", fails=True)
    stage.holds(generation=6, observedGeneration=5, Ready="True")
    stage.why("That Ready=True is about generation 5, and kubectl wait knows it.")

    stage.note("The operator starts again.")
    stage.start_operator()
    stage.settle("RollingOut")
    stage.kubectl("get foo/my-foo")
    stage.holds(observedGeneration=6, Ready="False", Reconciling="True")
    stage.why("The old pod still serves, but it does not make the new spec Ready.")

    stage.note("The node lets the new pod start.")
    stage.sandbox.node.release("nginx:1.29")
    stage.kubectl("wait foo/my-foo --for=condition=Ready --timeout=60s")
    stage.holds(generation=6, observedGeneration=6, Ready="True")
    stage.why("Ready=True at generation 6 means that spec 6 is rolled out.")


def generated_crds_carry_a_status(stage: Stage) -> None:
    stage.heading("5. Generated CRDs carry a status of their own")
    stanza = '{"status":{"acceptedNames":{"kind":"","plural":""},"conditions":[]}}'
    stage.note("We send the stanza that generators have put at the end of a CRD.")
    stage.kubectl(f"patch crd/foos.try.com --type=merge -p '{stanza}'")
    crd = stage.sandbox.api.get(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/foos.try.com"
    )
    kind = crd["status"]["acceptedNames"]["kind"]
    stage.line("server", f"status.acceptedNames.kind={kind}", "green")
    stage.expect(kind == "Foo", "the stanza to be dropped")
    stage.why("Trap 1 again. A tool that compares the file with the cluster never sees them agree.")

    stage.kubectl("diff -f -", pipe_crd=True)
    stage.holds(generation=6, Ready="True")
    stage.why("Foo's CRD has no such stanza, and after all of this it shows no difference.")


def _logged(stage: Stage, text: str) -> str | None:
    lines = stage.sandbox.output("operator").splitlines()
    return next((line.split(" ", 2)[2] for line in lines if text in line), None)


TRAPS = (
    a_status_edit_vanishes,
    managed_fields_are_hidden,
    the_subresource_gets_lost,
    what_the_subresources_promise,
    generated_crds_carry_a_status,
)
