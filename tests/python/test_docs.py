"""Runs the commands in the manual's `console` blocks. As a script, it rewrites the output shown under them."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from running import ROOT, SIM

BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (sim (?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PAGES = [page for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))] if "```console" in page.read_text()]


def regenerate_output(page):
    """The page's commands run in order, in an empty directory but for the project's tables."""
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "calibration").symlink_to(ROOT / "calibration")
        environment = {**os.environ, "PATH": f"{SIM.parent}{os.pathsep}{os.environ['PATH']}"}

        def run_command(command):
            process = subprocess.run(
                command[1], shell=True, cwd=directory, env=environment, capture_output=True, text=True, check=False
            )
            assert (process.returncode, bool(process.stdout), "error:" in process.stderr) == (0, True, False), process
            return f"$ {command[1]}\n{process.stdout}"

        return BLOCK.sub(lambda block: COMMAND.sub(run_command, block[0]), page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_the_output_of_its_commands(page):
    text = page.read_text()
    assert COMMAND.search(text)
    assert regenerate_output(page) == text, "the output changed; ./dev snapshot rewrites it"


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(regenerate_output(each))
