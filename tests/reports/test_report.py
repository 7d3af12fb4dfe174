import csv
import re

import numpy as np
import pandas as pd

from clipgist import add_labels, extract, open_store, study
from clipgist.evaluation.corpus import labelled_corpus
from clipgist.reports.footage import Footage
from clipgist.reports.page import format_number
from clipgist.store.curves import Curves
from tests.browser import cut_off, open_page, overflows
from tools.synthetic import made_up_infos, write_store

TITLES = [
    "<script>document.title='x'</script><img src=x>",
    '=HYPERLINK("x")',
    r"$\frac{$ {{ 7*7 }} 東京 🌧",
    "bell\x07 & half a pair \ud83d",
    "long" * 60,
    "@SUM(1)",
]


def test_the_report_stands_alone_and_titles_stay_text(tmp_path):
    infos = [one | {"title": title} for one, title in zip(made_up_infos(6, 160), TITLES, strict=True)]
    store = write_store(tmp_path / "s", infos, signal=1, windows=["1", "full"])
    results = study(store, tmp_path, experiments="features,windows,per-video,pictures", progress=False)
    assert [video["title"] for video in results["videos"]][:3] == TITLES[:3]
    with open(tmp_path / "tables/videos.csv", encoding="utf-8-sig") as file:
        titles = [row["title"] for row in csv.DictReader(file)]
    assert (titles[0], titles[1], titles[5]) == (TITLES[0], "'" + TITLES[1], "'" + TITLES[5])
    with open_page(width=375) as page:
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == results["finding"]
        assert all(title in page.inner_text("body") for title in TITLES[:3])
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert (page.title(), page.requests_made, overflows(page)) == ("Replay study", [address], False)
        assert cut_off(page) == []
        heading = "cell => getComputedStyle(cell, '::before').content"
        assert page.locator(".wide td").nth(1).evaluate(heading) == '"R²"'
        page.get_by_label("Enlarge").first.check()
        assert (page.locator(".chart img").first.bounding_box()["width"], overflows(page)) == (768, False)

        tiles = page.locator(".tiles div").all_inner_texts()
        assert not any("shuffled" in tile for tile in tiles)
        for name in ("position", "mean"):
            [tile] = (tile for tile in tiles if re.match(f"Baseline: R² of .*{name}", tile))
            assert tile.splitlines()[1] == format_number(results["headline"]["baselines"][name]["r2"])


def test_consecutive_frames_lie_around_the_most_replayed_clip(tmp_path, walk, inline):
    extract(walk, store := tmp_path / "s", clip_seconds=1, stride_seconds=4, progress=False)
    add_labels(
        store, pd.DataFrame({"second": range(31), "value": np.arange(31) == 16}).astype(int), video="walk"
    )
    footage = Footage(open_store(store), labelled_corpus(Curves(open_store(store)), "lift"))
    captions, pictures = zip(*footage.consecutive_frames("walk").pictures, strict=True)
    assert captions == ("0:08", "0:12", "0:16", "0:20", "0:24")
    assert len(set(pictures)) == 5
