"""Peak memory for a 6-minute and a 60-minute video. Usage: python -m benchmarks.memory [VIDEO]"""

import sys
import tempfile
from pathlib import Path

from benchmarks import footage
from tools.isolation import isolated
from tools.usage import measure


def main() -> None:
    minute = footage.excerpt("360p", Path(sys.argv[1]) if sys.argv[1:] else None)
    print("| Video | All processes | Driver | Spilled |\n|---|---|---|---|")
    for minutes in (6, 60):
        with tempfile.TemporaryDirectory() as folder:
            video = footage.looped(minute, Path(folder, "walk.mp4"), 60 * minutes)
            used = measure(["clipgist", "extract", video, "--out", Path(folder, "store")])
        print(
            f"| {minutes} min | {used.total_mb:.0f} MB | {used.driver_mb:.0f} MB | {used.spilled_mb:.0f} MB |"
        )


if __name__ == "__main__":
    with isolated():
        main()
