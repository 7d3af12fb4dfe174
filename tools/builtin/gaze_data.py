"""Says which of the eye-tracking data predicted gaze may learn from, and which is held out to measure it."""

from pathlib import Path

import pandas as pd

OSIE_LEARNT = 600


def osie(data: Path, *, held_out: bool) -> pd.DataFrame:
    """The fixations on the first 600 photographs, or else on the last 100."""
    table = pd.read_csv(data / "osie/fixations.csv")
    is_learnt = table.image.isin(sorted(set(table.image))[:OSIE_LEARNT])
    return table[is_learnt != held_out]


def hevc(data: Path, *, held_out: bool) -> pd.DataFrame:
    """The fixations on every third video by name, or else on the others. No scene is on both sides."""
    table = pd.read_csv(data / "hevc/fixations.csv")
    is_learnt = table.video.isin(sorted(path.name for path in (data / "hevc/videos").iterdir())[::3])
    return table[is_learnt != held_out]
