"""Which videos a browser is given as they are, and the preview of the others."""

from dataclasses import replace

import av
import numpy as np
import pytest

from clipgist.editing import preview
from clipgist.editing.reel import write_reel
from clipgist.editing.source import measure_frames
from tests import media
from tests.editing.footage import scored

IMAGES = [np.full((48, 64, 3), 20 + 5 * number, np.uint8) for number in range(40)]
LATE = [30 + number / 10 for number in range(40)]


@pytest.mark.parametrize(
    ("name", "options", "media_type"),
    [
        ("a.mp4", {}, "video/mp4"),
        ("a.webm", {"codec": "libvpx-vp9"}, "video/webm"),
        ("a.avi", {"codec": "mpeg4"}, None),
        ("hevc.mp4", {"codec": "libx265"}, None),
        ("444.mp4", {"pixels": "yuv444p"}, None),
        ("late.mp4", {"times": LATE}, None),
        ("late.webm", {"codec": "libvpx-vp9", "times": LATE}, None),
    ],
)
def test_the_parts_of_a_preview_hold_every_frame_at_its_time(
    tmp_path, monkeypatch, name, options, media_type
):
    monkeypatch.setattr(preview, "PART_SECONDS", 2)
    path = str(media.write(tmp_path / name, IMAGES, **options))
    stats = measure_frames(path)
    playback = preview.find_playback(path, stats)
    assert playback == preview.Playback(media_type is not None, media_type, [0, 2])
    result = replace(scored(tmp_path / name, [0.5] * 4, length=1), frame_stats=stats)
    shown = {}
    for part, start in enumerate(playback.part_starts_s):
        write_reel(preview.plan_preview(result, part), str(tmp_path / "part.mp4"))
        with av.open(tmp_path / "part.mp4") as container:
            assert container.streams.video[0].codec_context.name == "h264"
            shown |= {start + f.time: f.to_ndarray(format="rgb24").mean() for f in container.decode(video=0)}
    assert list(shown) == pytest.approx(np.arange(40) / 10, abs=1e-3)
    assert list(shown.values()) == pytest.approx([image.mean() for image in IMAGES], abs=4)


def test_a_damaged_video_has_a_preview_of_its_whole_length(tmp_path):
    path = media.write(tmp_path / "a.mp4", media.street(6))
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    stats = measure_frames(str(path))
    assert not preview.find_playback(str(path), stats).original
    result = replace(scored(path, [0.5] * 6, length=1), frame_stats=stats)
    write_reel(preview.plan_preview(result, 0), str(tmp_path / "part.mp4"))
    with av.open(tmp_path / "part.mp4") as container:
        assert container.duration / 1e6 == pytest.approx(6, abs=0.1)
