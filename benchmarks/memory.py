"""Measure the peak memory of extracting gist on Ray, from a short video and from a long one."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import footage, markdown
from tools.isolation import isolated
from tools.usage import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, help=footage.SOURCE_HELP)
    parser.add_argument("--minutes", type=int, nargs="+", default=[6, 60])
    options = parser.parse_args()
    minute = footage.excerpt("360p", options.source)
    markdown.header("Video", "All processes", "The driver", "Spilled to disk")
    for minutes in options.minutes:
        with tempfile.TemporaryDirectory() as folder:
            video = footage.looped(minute, Path(folder, "walk.mp4"), 60 * minutes)
            used = measure(["clipgist", "extract", video, "--out", Path(folder, "store"), "--address=local"])
        peaks = used.total_mb, used.driver_mb, used.spilled_mb
        markdown.row(f"{minutes} min", *(f"{peak:,.0f} MB" for peak in peaks))


if __name__ == "__main__":
    with isolated():
        main()
