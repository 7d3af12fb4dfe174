"""Runs the replay study, from a store to its results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from clipgist.analysis import across, moments, within
from clipgist.analysis.curves import curve_statistics
from clipgist.analysis.differences_from_paper import differences_from_paper
from clipgist.analysis.fits import RidgeFits, RidgeRun, display_name
from clipgist.analysis.summary import summary_sentence
from clipgist.evaluation.corpus import Corpus, curve_target
from clipgist.evaluation.derived import POSITION, DerivedVectors
from clipgist.evaluation.metrics import Metrics, r2
from clipgist.evaluation.splits import Split, apply_split, official_splits, split_in_words, split_videos
from clipgist.evaluation.usable import usable_clips
from clipgist.models.evaluator import learnt_part, why_not_measurable
from clipgist.models.starting import with_builtin_scores
from clipgist.progress import Progress
from clipgist.settings.study import StudySettings
from clipgist.store.annotations import read_splits
from clipgist.store.reader import Store
from clipgist.store.vectors import NO_FEATURES

INVENTED = "The labels are invented, so these figures say nothing about what people replay."
# Pathways are compared on the clips that have them all, so a sparse one would starve the rest.
_MIN_SHARE = 0.5


@dataclass(frozen=True)
class Study:
    """Holds what results.json has, the corpus, and the headline's run if one could be measured."""

    results: dict[str, Any]
    corpus: Corpus
    headline: RidgeRun | None


def run_study(store: Store, settings: StudySettings, display: Progress) -> Study:
    """Select the corpus, fit the headline model, and run the experiments that the settings name."""
    show_stage = display.stage
    show_stage("Reading the store")
    if "target" not in settings.model_fields_set:
        settings = settings.model_copy(update={"target": curve_target(store)})
    vectors = DerivedVectors(store, settings.features)
    # The headline's pathway is fixed beforehand. The best of several would flatter.
    pathways = vectors.resolve(settings.features)
    corpus, left_out, footage = usable_clips(vectors, pathways[:1], settings, display)
    corpus = with_builtin_scores(corpus, vectors)
    fits = RidgeFits(vectors, settings, show_stage)
    target = settings.target
    grouped = footage.describe(corpus)
    if official := official_splits(corpus, read_splits(store), settings.report_on, display.note):
        corpus, unused = apply_split(
            corpus, split_videos(corpus, official, settings.seed, settings.report_on)
        )
        left_out |= unused
    split = Split.of(corpus)
    warnings = [INVENTED] if corpus.invented else []
    for name in () if settings.features else pathways[1:]:
        if (share := vectors.have([name], corpus["clip_id"]).mean()) < _MIN_SHARE:
            pathways.remove(name)
            warnings.append(
                f"{name} is left out, as only {share:.0%} of the clips have it; --features adds it."
                + _left_out_note(vectors.lacking([name], corpus["clip_id"]))
            )
    statement = why_not_measurable(corpus, target)
    run = None if statement else fits.run(pathways[:1], corpus, target)
    headline: Metrics = dict.fromkeys(("r2", "mse", "spearman")) | {"statement": statement}
    if run:
        headline |= run.metrics | run.evaluator.evaluate(run.predicted)
    # A lone pathway is compared with a single frame if the store has that, else with position in the video.
    windows = vectors.windows_beside(pathways[0])
    alternatives = [name for name in (*windows, POSITION, *vectors.main) if name != pathways[0]][:1]
    compared = pathways if len(pathways) > 1 else pathways + alternatives

    def on_shared_clips(names: list[str], experiment: Callable[[Corpus], across.Section]) -> across.Section:
        """Run an experiment on only the clips that have all the named pathways."""
        shared = corpus.where(vectors.have(names, corpus["clip_id"]))
        note = f"Run on the {len(shared):,} of {len(corpus):,} clips that have every pathway compared here."
        note += _left_out_note(vectors.lacking(names, corpus["clip_id"]))
        section = experiment(shared)
        notes = [note] if len(shared) < len(corpus) else []
        return section | {"notes": notes + section["notes"]}

    def within_videos(clips: Corpus, experiment: Callable[[Corpus], across.Section]) -> across.Section:
        """Run an experiment that learns from each video it measures, so without a split's held-out ones."""
        section = experiment(learnt_part(clips))
        notes = [f"The official {split.reported_on} split is not used here."] if split else []
        return section | {"notes": notes + section["notes"]}

    experiments: list[tuple[str, str, list[str], Callable[[Corpus], across.Section]]] = [
        ("features", "features", pathways, lambda c: across.compare_features(fits, c, pathways, settings)),
        ("features", "paired", compared, lambda c: across.paired_tests(fits, c, compared, target)),
        ("features", "added", compared, lambda c: across.added_value(fits, c, compared, target)),
        (
            "per-video",
            "per_video",
            compared,
            partial(
                within_videos, experiment=lambda c: within.per_video(fits, c, compared, settings, show_stage)
            ),
        ),
        (
            "windows",
            "windows",
            windows,
            lambda c: across.compare_windows(fits, c, windows, settings),
        ),
        ("checks", "checks", pathways, lambda c: across.compare_learners(fits, c, pathways, settings)),
        (
            "moments",
            "top_moments",
            pathways,
            partial(
                within_videos,
                experiment=lambda c: moments.top_moments(fits, c, pathways, settings, show_stage),
            ),
        ),
    ]
    sections = {}
    for option, name, needed, experiment in experiments:
        if option in settings.experiments:
            show_stage(f"Running the experiment '{option}'")
            sections[name] = on_shared_clips(needed, experiment)
    described = split.describe(corpus) if split else None
    results = {
        "finding": summary_sentence(headline, invented=corpus.invented),
        "warnings": warnings,
        "headline": headline,
        **sections,
        "corpus": {
            "videos": len(corpus.videos),
            "clips": len(corpus),
            "invented_labels": corpus.invented,
            "left_out": left_out,
            "grouped": grouped,
            "split": described and described | {"statement": split_in_words(described)},
        },
        "videos": _video_rows(corpus, run),
        "differences_from_paper": differences_from_paper(store, corpus, pathways, settings),
        "settings": settings.model_dump(exclude={"store", "out", "blacklist"})
        | {"features": display_name(pathways)},
        "store": store.card,
        "clipgist": version("clipgist"),
    }
    return Study(results, corpus, run)


def _left_out_note(lacking: dict[str, int]) -> str:
    blanks = {why: count for why, count in lacking.items() if why != NO_FEATURES}
    return "".join(
        f" Clips with {why} ({count:,}) were left out, and not taken for zeros."
        for why, count in blanks.items()
    )


def _video_rows(corpus: Corpus, run: RidgeRun | None) -> list[Metrics]:
    measured = {
        video.video_id: {
            "fold": int(run.evaluator.fold[rows.start]),
            "r2": r2(run.evaluator.truth[rows], run.predicted[rows]),
        }
        for video, rows in (run.evaluator.held_out.by_video() if run else ())
        if run
    }
    return [
        {
            "video_id": video.video_id,
            "title": video.title,
            "duration_s": video.seconds,
            "views": video.heatmap.views,
            **curve_statistics(video),
            "clips": rows.stop - rows.start,
            "group": group,
            **measured.get(video.video_id, {"fold": None, "r2": None}),
        }
        for (video, rows), group in zip(corpus.by_video(), corpus.video_footage.tolist(), strict=True)
    ]
