"""Records which files a built-in model learnt from, so that no report counts them as unseen."""

import json
from collections.abc import Iterable
from pathlib import Path

from clipgist.inputs.identity import sample_of


def write_seen(out: Path, files: Iterable[Path]) -> None:
    """Write each file's name with the checksum by which clipgist knows it."""
    samples = {path.name: sample_of(str(path)) for path in sorted(set(files))}
    out.write_text(json.dumps(samples, indent=0) + "\n")
