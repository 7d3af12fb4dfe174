"""Runs clipgist's own commands, and makes the stores that several measurements share."""

import subprocess
import sys
from pathlib import Path


def clipgist(*arguments) -> str:
    """Run a command, and return what it printed. Only the slow ones show their progress and notes."""
    command = [sys.executable, "-m", "clipgist", *map(str, arguments)]
    notes = None if arguments[0] in ("extract", "gaze") else subprocess.PIPE
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=notes, text=True)
    if done.returncode:
        raise SystemExit(f"clipgist {arguments[0]} failed.\n{done.stdout}{done.stderr or ''}")
    return done.stdout


def tvsum_store(data: Path, work: Path) -> Path:
    """TVSum's `embed` in the set's own 2 s shots, without labels. Only the first call encodes anything."""
    clips = ("--clip-seconds", 2, "--stride-seconds", 2)
    clipgist("extract", data / "tvsum/videos", "--out", work / "tvsum", "--features", "embed", *clips)
    return work / "tvsum"


def lnsim_store(data: Path, work: Path) -> Path:
    """The `embed` of each LNSIM photograph."""
    clipgist("extract", data / "lnsim/images", "--out", work / "lnsim", "--features", "embed")
    return work / "lnsim"
