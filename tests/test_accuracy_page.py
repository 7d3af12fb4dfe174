"""The figures that `make bench-accuracy` last wrote, against what the project holds itself to."""

import re

import pytest

from tools.processes import ROOT

HIGHLIGHTS = ("Highlights with no training", "`test` half, without titles")
TRAINED = ("Highlights after training", "all 50 videos")
MEMORABILITY = ("Memorability", "builtin:memorability")
PHOTOGRAPHS = ("Gaze on photographs", "Predicted gaze")
CROP = ("Crops to 9:16", "Fewer lost")


def figure(title, label):
    """The value of the first row with a label under a heading, and the low end of its interval."""
    section = (ROOT / "docs/accuracy.md").read_text().split(f"## {title}\n")[1]
    found = re.search(rf"\|[^|\n]*{re.escape(label)}[^|\n]*\| (\S+) \((\S+) to", section)
    return float(found[1]), float(found[2])


def missed(row, goal):
    return pytest.param(row, goal, marks=pytest.mark.xfail(strict=True, reason="a goal that is not reached"))


@pytest.mark.parametrize(
    ("row", "least"),
    [
        (HIGHLIGHTS, 0.20),
        missed(HIGHLIGHTS, 0.23),
        (TRAINED, 0.22),
        missed(TRAINED, 0.25),
        (MEMORABILITY, 0.65),
        missed(MEMORABILITY, 0.70),
        (PHOTOGRAPHS, 3.0),
        (("Gaze on videos", "as a multiple"), 2.5),
        missed(CROP, 25),
    ],
    ids=str,
)
def test_a_figure_reaches_its_target(row, least):
    assert figure(*row)[0] >= least


@pytest.mark.parametrize(
    "row",
    [
        *(("Reels", f"less {baseline}") for baseline in ("evenly", "random", "the opening")),
        CROP,
        ("Highlights after training", "All of the other folds"),
    ],
    ids=str,
)
def test_a_lead_has_an_interval_above_zero(row):
    assert figure(*row)[1] > 0


def test_the_readme_quotes_the_page():
    readme = (ROOT / "README.md").read_text()
    for row in HIGHLIGHTS, MEMORABILITY, PHOTOGRAPHS, ("Gaze on videos", "Predicted gaze"):
        assert f"| {figure(*row)[0]:g} |" in readme
