"""The tutorial's steps, from the page. Its step on a cluster is in tests/e2e/examples."""

import signal
import subprocess
import sys

import pytest

from tests.docs.reader import Reader, matches, tutorial_steps


def test_output_matches_only_if_the_words_are_the_same():
    assert matches("blog   True   ...\n", "blog True 5s\n")
    assert not matches("blog   True   ...\n", "blog False 5s\n")
    assert not matches("blog   3   ...\n", "blog 38s\n")
    assert not matches("", "Error\n")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_each_command_prints_what_the_page_shows(tmp_path):
    preparation, *on_the_sandbox, a_test, _a_cluster = tutorial_steps()
    with Reader(tmp_path) as reader:
        reader.save(preparation)
        command = [sys.executable, "sandbox.py"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as second_terminal:
            try:
                assert second_terminal.stdout.readline().startswith(b"The sandbox is up.")
                for step in (preparation, *on_the_sandbox):
                    reader.follow(step)
            finally:
                second_terminal.send_signal(signal.SIGINT)
        assert second_terminal.returncode == 0
        reader.follow(a_test)
