"""Follows docs/tutorial.md as its reader does: saves its files and types its commands."""

import ast
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from specstatus.sandbox import wait_for

ROOT = Path(__file__).parents[2]
END = "The command ended with "


def blocks_in(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def tutorial_steps():
    """The blocks of each step. Step 0 is the preparation."""
    text = (ROOT / "docs/tutorial.md").read_text()
    return [blocks_in(step) for step in re.split(r"^## \d\. ", text, flags=re.M)]


def definitions(source):
    """The top-level statements, each under the name that it defines, or else under its text."""
    found = {}
    for node in ast.parse(source).body:
        text = ast.get_source_segment(source, node)
        name = node.targets[0].id if isinstance(node, ast.Assign) else getattr(node, "name", text)
        found[name] = text
    return found


def edited(source, change):
    """A definition replaces the one of its name. A new one goes above the next in the change."""
    old, new = definitions(source), definitions(change)
    names, position = list(old), None
    for name in reversed(new):
        if name in old:
            position = names.index(name)
        else:
            names.insert(0 if name.startswith(("from ", "import ")) else position, name)
    return "\n\n".join((old | new)[name] for name in names) + "\n"


def matches(shown, printed):
    """Columns may differ in width. `...` stands for whole words, or in a word for any text."""
    pattern = "".join(
        r"( \S+)*" if word == "..." else " " + ".*".join(map(re.escape, word.split("...")))
        for word in shown.split()
    )
    return re.fullmatch(pattern, "".join(f" {word}" for word in printed.split())) is not None


class Reader:
    """One terminal in an empty folder, with the library installed."""

    def __init__(self, folder, *programs, **env):
        self.folder = folder
        path = [Path(sys.executable).parent, *programs, os.environ["PATH"]]
        ours = {
            "PATH": os.pathsep.join(map(str, path)),
            "CLONE": str(ROOT),
            "KUBECONFIG": os.devnull,
            "KUBECACHEDIR": str(folder / "kubectl-cache"),
            "KUBERC": "off",
        }
        self._shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=os.environ | ours | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()

    def follow(self, blocks):
        """It leaves out the `sh` blocks, which install the library and make a cluster."""
        for language, text in blocks:
            if language == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
                    self.expect(command, shown)
            else:
                self.save([(language, text)])

    def save(self, blocks):
        for language, text in blocks:
            if language not in ("python", "yaml"):
                continue
            if named := re.match(r"# (\S+)\n", text):
                (self.folder / named[1]).write_text(text)
            else:
                program = self.folder / "site_operator.py"
                program.write_text(edited(program.read_text(), text))

    def expect(self, command, shown):
        printed = ""

        def is_as_shown():
            nonlocal printed
            printed, code = self.run(command)
            if matches(shown, printed) and (code == 0 or shown.strip() != "..."):
                return True
            # We type faster than a person, so the server may not serve a new CRD yet.
            is_early = command.startswith("kubectl") and (code or "unknown field" in printed)
            assert is_early or command.startswith("kubectl get"), f"$ {command}\n{printed}"
            return False

        try:
            wait_for(is_as_shown, command)
        except TimeoutError:
            raise AssertionError(f"$ {command}\n{printed}") from None
        print(f"$ {command}\n{printed}", end="")

    def run(self, command):
        """What the command printed, and its exit code."""
        print(f'{{ {command}\n}} </dev/null; echo "{END}$?"', file=self._shell.stdin, flush=True)
        printed = ""
        for line in self._shell.stdout:
            text, has_ended, code = line.partition(END)
            printed += text
            if has_ended:
                return printed, int(code)
        raise AssertionError(f"The shell ended at: {command}\n{printed}")
