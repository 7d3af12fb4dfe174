"""Programs that some tests need. Without one they skip, except in CI."""

import os
import shutil

import pytest


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(
        bool(missing) and not os.environ.get("CI"),
        reason=f"needs {', '.join(missing)}, which `make test` installs if micromamba is there",
    )
