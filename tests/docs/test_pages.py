"""The docs' code blocks, run as they stand. Those of docs/kopf.md are in tests/kopf."""

import inspect
import re

import pytest

from foo_operator.reconcile import reconcile
from specstatus.sandbox import Sandbox
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.pages import blocks, run
from tests.e2e.support.space import DEPLOY, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# The kind suite and the packaging tests run the blocks that install and remove things.
ELSEWHERE = re.compile(r"^(\S+=\S+ )?(make|pip|docker|kind|kopf run|kubectl delete)|argocd", re.M)


def test_the_readme_shows_the_real_code():
    _cure, heart, on_the_controller = blocks("README.md", "python")
    assert heart in (ROOT / "operator/foo_operator/handlers.py").read_text()
    assert on_the_controller == inspect.getsource(reconcile)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        found = page.parent / target if target else page
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_commands_on_a_cluster_with_foo(tmp_path):
    for name in ("deploy", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    with Sandbox() as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        OperatorProcess(sandbox).start()
        for page in ("conventions", "foo"):
            sandbox.kubectl("apply", "-f-", stdin=blocks(f"docs/{page}.md", "yaml")[0])
        pages = [
            "README.md",
            *(f"docs/{p}.md" for p in ("conventions", "operations", "reliability", "checkers")),
        ]
        scripts = [s for page in pages for s in blocks(page, "sh") if not ELSEWHERE.search(s)]
        # One line needs a chart of the reader's, and one a kind of theirs.
        lines = "".join(scripts).replace("\\\n", "").replace("|\n", "|").splitlines()
        lines = [
            line for line in lines if not line.startswith("helm") and "certificates" not in line
        ]
        assert len(lines) > 15
        for line in dict.fromkeys(" ".join(line.split(" #")[0].split()) for line in lines):
            run(line, tmp_path, sandbox)
