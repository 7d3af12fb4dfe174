"""Reads the manual's pages, and types their commands as a reader would."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

from tools.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    """Gives a page's blocks, each followed by the links, code and text inside it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in [block, *(block.children or ())]]


def commands_in(block):
    """Gives the commands of a `sh` block, each on one line."""
    return [line for line in block.replace("\\\n", "").splitlines() if line.strip()]


def run(command, cwd, env=None, status=0):
    """Gives all that it printed."""
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        executable="bash" if isinstance(command, str) else None,
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600,
    )
    assert done.returncode == status, f"{command}\n{done.stdout[-6000:]}"
    return done.stdout


def wording(line):
    """Gives a printed line without its figures, bars and spacing, which differ between processors."""
    return " ".join(re.sub(r"-?\d[\d.,:]*", "0", line.replace("█", "")).split())


def assert_prints(shown, printed):
    """Each line that a page shows was printed. A line that ends in "..." was cut short."""
    lines = [wording(line) for line in printed.splitlines()]
    for line in shown.splitlines():
        start = wording(line.removesuffix("..."))
        assert any(one.startswith(start) for one in lines), f"{line!r} is not in:\n{printed}"


@dataclass
class Terminal:
    """A shell in one folder. What a command sets with `source`, `export` or `cd` holds for the later ones."""

    cwd: Path
    env: dict = field(default_factory=dict)
    servers: dict = field(default_factory=dict)
    """By how it starts, the function that takes over a command which would run until Ctrl-C."""
    addresses: dict = field(default_factory=dict)
    """The address on a free port that stands for each one in the page."""
    _settings: list = field(default_factory=list)

    def type(self, command):
        """Runs a command, which must succeed, and gives what it printed."""
        for typed, free in self.addresses.items():
            command = command.replace(typed, free)
        script = "\n".join(["set -e", *self._settings, command])
        for start, serve in self.servers.items():
            if command.startswith(start):
                serve(script)
                return ""
        if re.match(r"(source|export|cd) ", command):
            self._settings.append(command)
        printed = run(script, self.cwd, self.env)
        print(f"$ {command}\n{printed}", flush=True)
        assert "Traceback" not in printed
        return printed

    def follow(self, page):
        """Types a page's `sh` blocks. A `text` block must show what the block before it prints."""
        printed = ""
        for block in tokens(page):
            if block.info == "sh":
                printed = "".join(map(self.type, commands_in(block.content)))
            elif block.info == "text":
                assert_prints(block.content, printed)
