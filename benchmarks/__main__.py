"""Run benchmarks, and put the tables that they print into docs/performance.md.

Usage: python -m benchmarks [NAME...] VIDEO [OPTION...]

The names are those of the page's markers, and without any, all are run. The benchmarks make their footage
from the video. Each gets any options, as in `timings my.mp4 --only query`.
"""

import platform
import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from clipgist.cpus import cores

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
WITHOUT_VIDEO = {"gaze", "scale", "search", "study"}
# In these tables, so many leading cells name a row. A part of the rows can then be measured again.
KEY_CELLS = {"timings": 2}

_TABLE = re.compile(r"<!-- table (\w+)(?:, on (.*?))? -->\n(?s:(.*?))<!-- end -->")
_SUMMARY = re.compile(r"(?<=<!-- processor -->\n).*?(?=<!-- end -->)", re.DOTALL)
_INSTRUCTIONS = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_bf16": "bfloat16", "amx_bf16": "AMX"}


def processor() -> str:
    """Describe the cores. A virtual machine's name for them is vague, so their family and model follow."""
    fields = {}
    with suppress(OSError):
        fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    details = [f"{key.split()[-1]} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    details += [name for flag, name in _INSTRUCTIONS.items() if flag in fields.get("flags", "").split()]
    name = fields.get("model name", platform.machine())
    return f"{cores()} cores of {name}" + (f" ({', '.join(details)})" if details else "")


def run(name: str, arguments: list[str]) -> tuple[str, bool]:
    """Run a benchmark while showing its output. Return that, and whether it succeeded."""
    command = [sys.executable, "-u", "-m", f"benchmarks.{name}", *arguments]
    lines = []
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return "".join(lines), process.returncode == 0


def with_table(page: str, name: str, table: str, machine: str, *, whole: bool) -> str:
    """Return the page with a benchmark's table replaced, and its statement of the processor renewed.

    Output that is not `whole` renews only its own rows, and only in a table whose rows have names.
    """
    [old] = (match for match in _TABLE.finditer(page) if match[1] == name)
    if not table.strip() or not (whole or name in KEY_CELLS):
        return page
    # Rows from two processors are never mixed.
    if not whole and old[2] == machine:
        lines = [*old[3].strip().splitlines(), *table.strip().splitlines()]
        table = "\n".join({tuple(line.split("|")[: KEY_CELLS[name] + 1]): line for line in lines}.values())
    block = f"<!-- table {name}, on {machine} -->\n\n{table.strip()}\n\n<!-- end -->"
    page = page[: old.start()] + block + page[old.end() :]
    return _SUMMARY.sub(lambda _: f"\n{_processors(page)}\n\n", page, count=1)


def _processors(page: str) -> str:
    tables = defaultdict(list)
    for name, machine, _ in _TABLE.findall(page):
        if machine:
            tables[machine].append(f"`{name}`")
    if len(tables) == 1:
        return f"The tables were measured on {next(iter(tables))}."
    return "\n".join(f"- Measured on {machine}: {', '.join(names)}." for machine, names in tables.items())


def main(arguments: list[str]) -> int:
    known = [match[1] for match in _TABLE.finditer(PAGE.read_text())]
    words = list(takewhile(lambda word: not word.startswith("-"), arguments))
    options = arguments[len(words) :]
    names = [word for word in words if word in known] or known
    videos = [Path(word).resolve() for word in words if word not in known]
    if unknown := [video.name for video in videos if not video.is_file()]:
        sys.exit(f"{unknown[0]} is neither a file nor a benchmark. The benchmarks are {', '.join(known)}.")
    if {"-h", "--help"} & set(options) or len(videos) > 1 or not (videos or set(names) <= WITHOUT_VIDEO):
        sys.exit(f"{__doc__}\nThe benchmarks are {', '.join(known)}.")
    is_partial = any(option.startswith("--only") for option in options)
    failed = []
    for name in names:
        began = time.perf_counter()
        table, succeeded = run(name, options if name in WITHOUT_VIDEO else [str(videos[0]), *options])
        whole = succeeded and not is_partial
        PAGE.write_text(with_table(PAGE.read_text(), name, table, processor(), whole=whole))
        print(f"{name} took {time.perf_counter() - began:.0f} s.\n", file=sys.stderr)
        if not succeeded:
            failed.append(name)
    if failed:
        print(f"These failed: {', '.join(failed)}.", file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
