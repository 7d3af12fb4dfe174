"""Usage: python -m tools.builtin DATA [--only NAME...] [--out FOLDER] [--work FOLDER]

DATA holds the folders lnsim, osie and hevc, as CONTRIBUTING.md describes them. The weights replace those in
the package unless another folder is named. On one kind of processor they are the same bytes each time.
"""

import argparse
from importlib import import_module
from pathlib import Path

from clipgist.encoders.weights import packaged
from tools.isolation import isolated

NAMES = ("highlights", "memorability", "gaze")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--out", type=Path, default=packaged(""))
    parser.add_argument("--work", type=Path, default=Path(".accuracy"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with isolated():
        for name in options.only:
            import_module(f"tools.builtin.{name}").build(options.data.resolve(), options.work, options.out)
            print(f"Wrote the weights of {name} into {options.out}")
