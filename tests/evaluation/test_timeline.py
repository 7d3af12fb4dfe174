import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clipgist.evaluation.derived import timeline_of
from clipgist.video.spans import ClipGrid, microseconds


def clips_of(video_ids, starts, **more):
    return {"video_id": np.array(video_ids), "start_s": np.array(starts), "end_s": np.add(starts, 4), **more}


@given(st.lists(st.sets(st.integers(0, 25), min_size=1), min_size=1, max_size=3), st.integers(0, 99))
def test_means_match_a_plain_loop_over_gaps_and_blank_clips(videos, seed):
    pairs = [(video, 2.0 * number) for video, numbers in enumerate(videos) for number in sorted(numbers)]
    random = np.random.default_rng(seed)
    values = np.where(random.random((len(pairs), 1)) < 0.2, np.nan, random.normal(size=(len(pairs), 2)))
    timeline = timeline_of(clips_of(*zip(*pairs, strict=True)), dict.fromkeys(range(3), 60))
    means, around = timeline.video_mean(values), timeline.neighbour_mean(values, 3)
    for row, (video, start) in enumerate(pairs):
        if np.isnan(values[row, 0]):
            continue
        mates = [n for n, pair in enumerate(pairs) if pair[0] == video and not np.isnan(values[n, 0])]
        np.testing.assert_allclose(means[row], values[mates].mean(axis=0), atol=1e-9)
        near = [n for n in mates if 0 < abs(pairs[n][1] - start) <= 12] or [row]
        weights = [np.exp(-0.5 * ((pairs[n][1] - start) / 3) ** 2) for n in near]
        np.testing.assert_allclose(around[row], np.average(values[near], 0, weights), atol=1e-9)


@given(st.floats(20, 60), st.sampled_from([0, 3, 6]))
def test_a_stored_clip_has_the_same_context_among_all_of_its_files_clips(length, trim):
    grid = ClipGrid.from_seconds(4, 2, trim)
    stored = list(grid.indices(microseconds(length)))
    starts = np.array(
        [*(2.0 * n for n in ClipGrid.from_seconds(4, 2).indices(microseconds(length))), length - 4]
    )
    values = np.random.default_rng(0).normal(size=(len(starts), 1))
    closing = np.arange(len(starts)) == len(starts) - 1
    of_file = timeline_of(clips_of([0] * len(starts), starts, closing=closing), {0: length}, grid)
    of_store = timeline_of(clips_of([0] * len(stored), starts[stored]), {0: length})
    np.testing.assert_allclose(of_file.video_mean(values)[stored], of_store.video_mean(values[stored]))
    np.testing.assert_allclose(of_file.smoothed(values, 4)[stored], of_store.smoothed(values[stored], 4))
