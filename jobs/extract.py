#!/usr/bin/env python3
"""`clipgist extract` for `ray job submit`. Arguments override extract.toml, beside this file."""

import sys
from pathlib import Path

from clipgist.cli.app import app

app(["extract", "--config", str(Path(__file__).with_suffix(".toml")), *sys.argv[1:]], prog_name="clipgist")
