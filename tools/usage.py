"""Runs a command, and measures it together with every process that it starts."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass
class Usage:
    seconds: float = 0
    cpu_seconds: float = 0
    driver_mb: float = 0
    """Peak resident memory of the command's own process."""
    total_mb: float = 0
    """Peak of all its processes together, counting shared pages once."""
    spilled_mb: float = 0


def measure(command: Sequence[object], *, every: float = 1) -> Usage:
    usage, cpu = Usage(), {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        process = psutil.Popen(["env", f"RAY_TMPDIR={folder}", *map(str, command)], stdout=subprocess.DEVNULL)
        began = time.perf_counter()
        while process.is_running():
            total = 0
            with suppress(psutil.Error):
                usage.driver_mb = max(usage.driver_mb, process.memory_info().rss / 1e6)
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        cpu[member.pid] = sum(member.cpu_times()[:2])
                        total += member.memory_full_info().pss / 1e6
            usage.total_mb = max(usage.total_mb, total)
            usage.spilled_mb = max(usage.spilled_mb, _spilled_mb(folder))
            with suppress(psutil.TimeoutExpired):
                process.wait(every)
        usage.seconds, usage.cpu_seconds = time.perf_counter() - began, sum(cpu.values())
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage


def _spilled_mb(folder: str) -> float:
    with suppress(OSError):
        return sum(file.stat().st_size for file in Path(folder).glob("**/ray_spilled_objects*/*")) / 1e6
    return 0
