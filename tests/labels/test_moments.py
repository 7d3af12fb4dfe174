from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist.labels.moments import choose_moments, frame_scores


def edges(count, rate=30):
    return [round(Fraction(n * 1_000_000) / Fraction(rate)) for n in range(count + 1)]


def firsts(times, selection, alpha=0.85, count=90, rate=30):
    return [window[0] for window in choose_moments(frame_scores(times, edges(count, rate)), selection, alpha)]


def pressed(*frames):
    """Half a second after the middle of each of these frames, at 30 a second."""
    return [(frame + 0.5) / 30 + 0.5 for frame in frames]


@pytest.mark.parametrize(
    ("rate", "time", "scored"),
    [
        (30, 1.5, range(23, 38)),  # 1 s is frame 30.
        (24, 1.5, range(17, 32)),
        (60, 1.5, range(53, 68)),
        ("30000/1001", 1.5, range(22, 37)),  # Frame 30 starts at 1.001 s.
        (30, 0.5, range(8)),
        (30, 0.41, range(5)),  # Frame -3.
        (30, 0.1, range(0)),
        (30, 3.61, range(86, 90)),  # Frame 93 of 90.
        (30, 9, range(0)),
    ],
)
def test_a_response_scores_the_15_frames_around_what_showed_500_ms_before(rate, time, scored):
    assert frame_scores([time], edges(90, rate)).tolist() == [int(n in scored) for n in range(90)]


def test_a_variable_rate_goes_by_the_frames_own_times():
    slow_then_fast = [*range(0, 2_000_000, 100_000), *range(2_000_000, 3_000_001, 20_000)]
    assert frame_scores([2.9], slow_then_fast).nonzero()[0].tolist() == list(range(33, 48))


@pytest.mark.parametrize(
    ("frames", "selection", "alpha", "expected"),
    [
        # 23 to 37 and 37 to 51 meet at 37 alone, so the window is 30 to 44.
        ((30, 44), "single", 0.85, [30]),
        # All of 33 to 47 tie, and 33 is the earliest.
        ((40,), "single", 0.85, [26]),
        # The next window that does not overlap 26 to 40 is around 48, which has no point.
        ((40,), "double", 0.85, [26]),
        ((70, 70, 20, 20), "single", 0.85, [6]),
        ((70, 70, 70, 20, 20, 45), "double", 0.85, [56, 6]),
        ((70,) * 10 + (20,) * 9 + (45,) * 8, "multi", 0.95, [56]),
        ((70,) * 10 + (20,) * 9 + (45,) * 8, "multi", 0.90, [56]),  # 9 is not above 0.9 of 10.
        ((70,) * 10 + (20,) * 9 + (45,) * 8, "multi", 0.85, [56, 6]),
        ((70,) * 10 + (20,) * 9 + (45,) * 8, "multi", 0.75, [56, 6, 31]),
        ((70,) * 100 + (20,) * 29, "multi", 0.29, [56]),  # In floating point, 0.29 * 100 is under 29.
        # Windows move inward at the edges, and it is the moved ones that may not overlap.
        ((2, 2, 95), "double", 0.85, [0, 75]),
        ((0, 0, 20), "double", 0.85, [0, 15]),
        ((), "multi", 0.85, []),
    ],
)
def test_examples_worked_out_by_hand(frames, selection, alpha, expected):
    assert firsts(pressed(*frames), selection, alpha) == expected


def test_a_video_of_under_15_frames_is_one_window_with_repeats():
    [window] = choose_moments(frame_scores([0.6], edges(5)), "double", 0.85)
    assert window == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]


@given(
    st.lists(st.integers(0, 5000), max_size=40),
    st.integers(15, 120),
    st.sampled_from([10, 25, 50]),
    st.sampled_from([("single", 1), ("double", 2), ("multi", 99)]),
    st.sampled_from(["0.95", "0.9", "0.85", "0.75"]),
)
def test_it_matches_the_papers_words_in_exact_arithmetic(milliseconds, count, rate, scheme, alpha):
    centres = [(ms - 500) * rate // 1000 for ms in milliseconds]
    points = [sum(abs(frame - centre) <= 7 for centre in centres) for frame in range(count)]
    selection, most = scheme
    floor, expected = Fraction(alpha) * max(points) if selection == "multi" else 0, []
    while len(expected) < most:
        starts = {
            frame: min(max(frame - 7, 0), count - 15) for frame in range(count) if points[frame] > floor
        }
        free = [frame for frame, start in starts.items() if all(abs(start - s) >= 15 for s in expected)]
        if not free:
            break
        expected.append(starts[max(free, key=lambda frame: (points[frame], -frame))])
    assert firsts([ms / 1000 for ms in milliseconds], selection, float(alpha), count, rate) == expected
