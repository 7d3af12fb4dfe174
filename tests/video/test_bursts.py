from types import SimpleNamespace

import pytest

from clipgist.video.bursts import in_bursts


@pytest.mark.parametrize(
    ("indices", "side", "taken_before_each"),
    [(range(10), 64, [8] * 8 + [10] * 2), (range(5), 3000, [2, 2, 4, 4, 5]), ([30, 90, 150], 64, [1, 2, 3])],
    ids=["small frames", "large frames", "far apart"],
)
def test_few_frames_are_held_and_all_come_in_order(indices, side, taken_before_each):
    picture = SimpleNamespace(frame=SimpleNamespace(width=side, height=side))
    taken = []

    def decode():
        for index in indices:
            taken.append(index)
            yield index, picture

    given = [(index, len(taken)) for index, _ in in_bursts(decode())]
    assert given == list(zip(indices, taken_before_each, strict=True))
