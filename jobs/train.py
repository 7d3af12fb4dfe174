#!/usr/bin/env python3
"""`clipgist train` for `ray job submit`. It trains on a worker, with a GPU if the cluster has one."""

import sys

from clipgist.cli.app import app

app(["train", "--on-ray", *sys.argv[1:]], prog_name="clipgist")
