"""A manifest with a status of its own never equals what is stored. Ours have none."""

import pytest
import yaml

from tests.e2e.support.space import CRD_FILE, CRD_PATH, DEPLOY, EXAMPLES

pytestmark = pytest.mark.both_operators


def test_no_shipped_manifest_has_a_status_or_a_null_timestamp():
    files = [*DEPLOY.rglob("*.yaml"), *EXAMPLES.rglob("*.yaml")]
    assert CRD_FILE in files
    for file in files:
        for document in yaml.safe_load_all(file.read_bytes()):
            assert "status" not in document, file
            assert "creationTimestamp" not in document.get("metadata", {}), file


def test_the_server_drops_a_generated_status(cluster):
    crd = yaml.safe_load(CRD_FILE.read_bytes())
    crd["status"] = {"acceptedNames": {"kind": "", "plural": ""}, "conditions": []}
    cluster.kubectl("apply", "--server-side", "-f-", stdin=yaml.safe_dump(crd))
    assert cluster.api.get(CRD_PATH)["status"]["acceptedNames"]["kind"] == "Foo"


@pytest.mark.parametrize("flags", [[], ["--server-side"]])
def test_diff_is_clean_after_the_operator_has_run(space, operator, flags):
    def diff():
        run = space.kubectl("diff", *flags, *files, check=False)
        return run.returncode, run.stdout

    files = ("-f", CRD_FILE, "-f", EXAMPLES / "foo.yaml")
    assert diff()[0] == 1
    space.kubectl("apply", *flags, *files)
    # On a real node nginx may be out of reach, and it need not run for this.
    space.wait(lambda foo: foo["status"].get("replicas") == 2, "web")
    assert diff() == (0, "")
