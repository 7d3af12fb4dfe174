"""Predicted gaze on the photographs and videos that it did not learn from."""

import json
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.commands import clipgist
from benchmarks.accuracy.results import Row, Table, resampled
from tools.builtin import gaze_data

METHOD = """\
`clipgist gaze --model builtin:highlights` compares predicted gaze with people's fixations, which are the
places where their eyes rested. The measure is normalised scanpath saliency (NSS). It says by how many
standard deviations the predicted map is above its own mean at the fixations, so a map that knows nothing
gets 0. The centre prior is a baseline that always predicts a blob in the middle of the picture. """
OSIE = """\
OSIE (Xu and others, Journal of Vision 2014) has 700 photographs with the fixations of 15 viewers. The
last 100 are measured, and played no part in fitting or in any choice."""
HEVC = """\
The HEVC eye-tracking set (Xu and others, IEEE TIP 2017) has 33 videos with the fixations of 32 viewers.
The 22 that played no part in fitting or in any choice are measured, at each frame that the model sees,
which is one every 2 s."""


def compared(fixations: pd.DataFrame, folder: Path, out: Path) -> list[Row]:
    out.parent.mkdir(parents=True, exist_ok=True)
    fixations.to_csv(table := out.with_suffix(".csv"), index=False)
    clipgist("gaze", table, "--videos", folder, "--model", "builtin:highlights", "--out", out)
    results = json.loads((out / "results.json").read_text())
    names = {
        "model_human": "**Predicted gaze**",
        "centre_prior": "The centre prior",
        "human_human": "Half of the viewers against the other half",
    }
    return [
        Row(label, results[key]["nss"], *results[key]["intervals"]["nss"]) for key, label in names.items()
    ]


def times_centre(out: Path) -> Row:
    videos = pd.json_normalize(json.loads((out / "results.json").read_text())["videos"])
    label = "**Predicted gaze, as a multiple of the centre prior**"
    return resampled(
        label,
        lambda model, centre: model.mean() / centre.mean(),
        videos["model_human.nss"],
        videos["centre_prior.nss"],
    )


def measure(data: Path, work: Path) -> list[Table]:
    photographs = compared(gaze_data.osie(data, held_out=True), data / "osie/images", work / "osie")
    videos = compared(gaze_data.hevc(data, held_out=True), data / "hevc/videos", work / "hevc")
    return [
        Table("Gaze on photographs", f"{METHOD.strip()}\n\n{OSIE}", "NSS", photographs, 2),
        Table("Gaze on videos", HEVC, "NSS", [*videos, times_centre(work / "hevc")], 2),
    ]
