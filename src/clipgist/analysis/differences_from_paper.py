"""Lists the ways in which a study differs from the paper's."""

from collections.abc import Iterator, Sequence
from typing import Any

from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.splits import Split
from clipgist.features.base import split_pathway
from clipgist.messages import plural
from clipgist.settings.extract import PAPER_WINDOWS
from clipgist.settings.study import StudySettings
from clipgist.store.reader import Store


def differences_from_paper(
    store: Store, corpus: Corpus, pathways: Sequence[str], settings: StudySettings
) -> list[dict[str, str]]:
    """Return a row of `what`, `paper` and `here` for each point on which the two differ."""
    rows = _compare(store, corpus, pathways, settings)
    return [{"what": what, "paper": paper, "here": here} for what, paper, here in rows if paper != here]


def _compare(
    store: Store, corpus: Corpus, pathways: Sequence[str], settings: StudySettings
) -> Iterator[tuple[str, str, str]]:
    """Yield each point of comparison with the paper's value and this study's, equal or not."""
    paper = StudySettings(store="-", out="-", preset="paper")
    clip_settings = store.card["clips"]

    def setting_row(what: str, name: str, form: str, off: str = "no limit") -> tuple[str, str, str]:
        values: list[Any] = [getattr(one, name) for one in (paper, settings)]
        return what, *(form.format(value) if value else off for value in values)  # type: ignore[return-value]

    yield (
        "Videos",
        "61 city walks, 50,380 clips",
        f"{plural(len(corpus.videos), 'video')}, {plural(len(corpus), 'clip')}",
    )
    yield "Labels", "real heatmaps", "invented" if corpus.invented else "real heatmaps"
    yield "Clips", "10 s, every 5 s", "{clip_seconds:g} s, every {stride_seconds:g} s".format(**clip_settings)
    yield setting_row("Shortest video", "min_minutes", "over {:g} minutes")
    yield setting_row("Least heatmap sum", "min_heat_sum", "{:g}")
    yield "Trimmed from each end", "300 s", f"{max(settings.trim_seconds, clip_settings['trim_seconds']):g} s"
    listed = bool(settings.blacklist) or any(file.blacklist for file in store.inputs())
    ways = [
        way
        for way, is_used in (("a blacklist", listed), ("automatic flags", settings.skip_flagged))
        if is_used
    ]
    yield (
        "Cuts and occlusions",
        "removed by a blacklist",
        f"removed by {' and '.join(ways)}" if ways else "kept",
    )
    yield "Decoding", "clips saved as files, averaged in 8 bits", "spans of the video, averaged exactly"
    table, window = split_pathway(pathways[0])
    yield "Windows", ", ".join(PAPER_WINDOWS), ", ".join(store.windows(table if window else None))
    yield "Headline's pathway", "gist:full", pathways[0]
    kinds = dict.fromkeys(split_pathway(name)[0] for name in pathways)
    yield "Pathways", "gist, keywords, audio", ", ".join(kinds)
    for name in pathways:
        table = split_pathway(name)[0]
        if feature := store.variants.get(table):
            yield from feature.paper_differences(table)
    yield setting_row("Headline's target", "target", "{}")
    yield (
        "Headline's metric",
        "R²",
        "R²" if settings.preset == "paper" else "tau within videos, with R² beside it",
    )
    yield "Weighted target", "standardised over all clips", "standardised on the clips that are learnt from"
    yield setting_row("Headline's penalty", "alpha", "alpha = {:g}", "tuned without the held-out videos")
    split = Split.of(corpus)
    held_out = f"the official {split.reported_on} split" if split else "whole videos"
    yield "Folds", "not stated", f"{held_out}, or blocks of one video, with shuffled clips beside them"
    yield (
        "R²",
        "the mean over folds",
        "of all held-out predictions together, with the mean over folds beside it",
    )
    yield setting_row("Clips for the W curve", "window_clips", "at most {:,}", "all")
    longest = max(rows.stop - rows.start for _, rows in corpus.by_video())
    for what, limit, count in (
        ("Clips for SVR and XGBoost", settings.check_clips, len(corpus)),
        ("Videos for the classifiers", settings.moment_videos, len(corpus.videos)),
        ("Clips a video for the classifiers", settings.moment_clips, longest),
    ):
        yield what, "all", f"{limit:,}" if 0 < limit < count else "all"
    yield "Other learners' settings", "not stated", "balanced classes, 32 trees in a forest, 100 in XGBoost"
    yield "Experiments", ", ".join(sorted(paper.experiments)), ", ".join(sorted(settings.experiments))
