"""Usage: python -m benchmarks.accuracy DATA [--work FOLDER] [--only PART...]

DATA holds the folders tvsum, lnsim, osie and hevc, as CONTRIBUTING.md describes them. The work folder keeps
the stores and each part's figures, so a second run encodes little, and `--only` remakes part of the page.
"""

import argparse
import json
from importlib import import_module
from pathlib import Path

from benchmarks.accuracy.results import Row, Table
from tools.isolation import isolated

PARTS = ("highlights", "trained", "memorability", "gaze", "reels")
PAGE = Path(__file__).parents[2] / "docs/accuracy.md"
OPENING = """\
# Accuracy

These figures compare clipgist with what real people did. `make bench-accuracy DATA=FOLDER` writes this
page from the [public data sets](../CONTRIBUTING.md#real-data). The brackets hold 95% intervals, which
show how far a figure might move on other videos or pictures of the same kind. They come from resampling
those that were measured.

**TVSum rates importance, which is related to replay but is not replay.** We have no video paired with a
real most-replayed curve, so how well any model here predicts replay is still unmeasured.
"""


def markdown(table: Table) -> str:
    def figure(row: Row) -> str:
        value, low, high = (f"{number or 0:z.{table.digits}f}" for number in row[1:])
        return value if row.low is None else f"{value} ({low} to {high})"

    lines = [
        f"| | {table.measure} |",
        "|---|---|",
        *(f"| {row.label} | {figure(row)} |" for row in table.rows),
    ]
    return (
        "\n\n".join(filter(None, [table.title and f"## {table.title}", table.method, "\n".join(lines)]))
        + "\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path(".accuracy"))
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    figures = {part: options.work / f"{part}.json" for part in PARTS}
    for part in options.only:
        tables = import_module(f"benchmarks.accuracy.{part}").measure(
            options.data.resolve(), options.work.resolve()
        )
        figures[part].write_text(json.dumps(tables))
        print(*map(markdown, tables), sep="\n", flush=True)
    if missing := [part for part, path in figures.items() if not path.exists()]:
        print(f"{PAGE.name} is left as it is until these have been measured too: {', '.join(missing)}")
        return
    tables = [Table(*fields) for path in figures.values() for fields in json.loads(path.read_text())]
    sections = [markdown(table._replace(rows=[Row(*row) for row in table.rows])) for table in tables]
    PAGE.write_text("\n".join([OPENING, *sections]))


if __name__ == "__main__":
    with isolated():
        main()
