"""Every file holds exactly the frames and the sound that highlights.json says."""

import json
import pickle
import re
from fractions import Fraction

import av
import numpy as np
import opentimelineio as otio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist import VideoError
from clipgist.editing.folder import HighlightsFolder
from clipgist.editing.frame_rate import find_frame_rate
from clipgist.editing.reel import write_reel
from clipgist.editing.timecode import Timecodes
from tests.browser import open_page
from tests.editing.footage import RATE, beeps, film, hear, number_of, numbered, onsets, planned, shot, watch
from tests.media import add_sound
from tests.video.making import combine, join, tone
from tests.video.making import film as picture_track

FILM = Fraction(24000, 1001)
SECONDS = 12
SCORES = [0, 5, 0, 0, 4, 0]
BEEPS = np.arange(0.3, SECONDS, 0.7)
VARYING = np.cumsum([0, *np.random.default_rng(0).choice([0.017, 0.033, 0.034, 0.033, 0.071], 320)])


def turn(_, stream):
    stream.set_display_rotation(-90)


def write_files(plan, folder):
    HighlightsFolder(str(folder), plan.location, [plan.location], force=False).write(plan)
    return json.loads((folder / "highlights.json").read_text())


def clips_of(timeline):
    return [[clip.source_range for clip in track] for track in timeline.tracks]


@pytest.mark.parametrize(
    ("rate", "suffix", "how"),
    [
        (FILM, "mp4", ""),
        (FILM, "mkv", ""),
        (25, "mp4", "rotated"),
        (60, "mov", ""),
        (30, "mp4", "varying"),
        (30, "mkv", "varying"),
        (25, "ts", "late"),
        (25, "mp4", "late"),
    ],
    ids=str,
)
def test_every_cut_holds_the_frames_and_the_sound_that_are_stated(tmp_path, rate, suffix, how):
    times = VARYING if how == "varying" else np.arange(round(SECONDS * rate)) / float(rate)
    first_cut, second_cut = np.searchsorted(times, (2.23, 9.61))
    images = numbered(
        [*shot(1, first_cut), *shot(2, second_cut - first_cut), *shot(3, len(times) - second_cut)]
    )
    options = {
        "rotated": {"prepare": turn},
        "varying": {"times": times},
    }.get(how, {})
    stored = [np.rot90(image) for image in images] if how == "rotated" else images
    silent = film(tmp_path / "silent.mp4", stored, rate, **options)
    codec = "pcm_s16le" if suffix == "mkv" else "aac"
    shift = 7.32 if how == "late" else 0
    path = add_sound(silent, tmp_path / f"a.{suffix}", beeps(BEEPS, SECONDS), codec=codec, shift=shift)

    plan = pickle.loads(pickle.dumps(planned(path, SCORES, seconds=4, min_seconds=1)))
    summary = write_files(plan, out := tmp_path / "out")
    segments = summary["segments"]
    assert (segments[0]["start_frame"], segments[-1]["end_frame"]) == (first_cut, second_cut)
    assert summary["variable_frame_rate"] == (how == "varying")
    assert summary["frame_rate"] == pytest.approx(float(rate), rel=0.002 if how == "varying" else 1e-9)

    in_reel = []
    reel_times = []
    reel_beeps = []
    for segment in segments:
        start, end = segment["start_s"], segment["end_s"]
        numbers = np.flatnonzero((start - 0.001 <= times) & (times < end - 0.001))
        assert numbers.tolist() == list(range(segment["start_frame"], segment["end_frame"]))
        heard = BEEPS[(start < BEEPS) & (end > BEEPS)] - start
        shown_at, shown = watch(out / segment["clip"])
        assert list(map(number_of, shown)) == numbers.tolist()
        assert shown_at == pytest.approx(times[numbers] - start, abs=0.001)
        assert onsets(hear(out / segment["clip"])[0]) == pytest.approx(heard, abs=0.003)
        in_reel += numbers.tolist()
        reel_times += list(times[numbers] - start + segment["reel_start_s"])
        reel_beeps += list(heard + segment["reel_start_s"])
    shown_at, shown = watch(out / "reel.mp4")
    assert list(map(number_of, shown)) == in_reel
    assert shown_at == pytest.approx(reel_times, abs=0.001)
    assert onsets(hear(out / "reel.mp4")[0]) == pytest.approx(reel_beeps, abs=0.003)
    assert len(reel_beeps) >= 4

    with av.open(str(out / "reel.mp4")) as reel:
        forms = [(stream.codec_context.name, stream.codec_context.format.name) for stream in reel.streams]
        lengths = [float(stream.duration * stream.time_base) for stream in reel.streams]
    assert forms == [("h264", "yuv420p"), ("aac", "fltp")]
    assert lengths == pytest.approx([summary["reel_s"]] * 2, abs=0.001)
    assert 3.3 < sum(segment["end_s"] - segment["start_s"] for segment in segments) <= 4 + 1e-9
    data = (out / "reel.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")

    stated = [time for segment in segments for time in (segment["start_s"], segment["end_s"])]
    timeline = otio.adapters.read_from_file(str(out / "timeline.otio"))
    assert {clip.media_reference.target_url for clip in timeline.find_clips()} == {path.as_uri()}
    pictures, sounds = clips_of(timeline)
    ends = [time for one in pictures for time in (one.start_time, one.end_time_exclusive())]
    assert (sounds, {time.rate for time in ends}) == (pictures, {summary["frame_rate"]})
    assert [time.to_seconds() for time in ends] == pytest.approx(stated, abs=0.001)
    if how != "varying":
        assert [time.value for time in ends] == [
            s[f"{end}_frame"] for s in segments for end in ("start", "end")
        ]
    cues = re.findall(r"(\d\d):(\d\d):(\d\d\.\d{3})", (out / "chapters.vtt").read_text())
    assert np.array(cues, float) @ (3600, 60, 1) == pytest.approx(stated, abs=0.0006)


@pytest.mark.parametrize(
    ("rate", "timecode"),
    [(FILM, None), (25, "10:00:00:07"), (Fraction(30000, 1001), "01:08:58;20"), (60, None)],
)
def test_another_program_reads_the_edl_back_in_the_files_own_timecode(tmp_path, rate, timecode):
    def stamp(_, stream):
        if timecode:
            stream.metadata["timecode"] = timecode

    path = film(tmp_path / "a é.mov", shot(1, round(SECONDS * rate)), rate, prepare=stamp)
    summary = write_files(planned(path, SCORES, seconds=4, min_seconds=1), tmp_path / "out")
    first = otio.opentime.from_timecode(timecode, float(rate)).value if timecode else 0
    stated = [
        (first + one["start_frame"], one["end_frame"] - one["start_frame"]) for one in summary["segments"]
    ]
    assert len(stated) == 2
    for name, options in (("timeline.edl", {"rate": float(rate)}), ("timeline.otio", {})):
        timeline = otio.adapters.read_from_file(str(tmp_path / "out" / name), **options)
        assert [(one.start_time.value, one.duration.value) for one in clips_of(timeline)[0]] == stated
        assert {clip.name for clip in timeline.find_clips()} == {"a é.mov"}


@given(st.integers(0, 2_000_000), st.sampled_from([24000, 30000, 60000]), st.booleans())
def test_timecodes_are_those_of_opentimelineio(frame, numerator, drops):
    rate = Fraction(numerator, 1001)
    time = otio.opentime.RationalTime(frame, float(rate))
    text = otio.opentime.to_timecode(time, float(rate), drop_frame=drops and numerator != 24000)
    timecodes = Timecodes.of(text, rate)
    assert (timecodes.first, timecodes.text(frame)) == (frame, text)


@pytest.mark.parametrize(
    "rate", [FILM, 24, Fraction(179, 6), Fraction(25, 2), 3, Fraction(60000, 1001), 60], ids=str
)
@pytest.mark.parametrize("count", [100, 100_000])
def test_the_rate_is_found_from_rounded_times_whatever_the_header_says(rate, count):
    pts_us = 1000 * np.rint(1000 * np.arange(count + 1) / float(rate)).astype(np.int64)
    found = find_frame_rate(pts_us, 1000)
    assert found.is_constant
    assert found.ticks(pts_us).tolist() == list(range(count + 1))
    assert float(found.fps) == pytest.approx(float(rate), rel=0.0004)


def test_a_steady_tone_has_no_click_at_a_jump_and_no_dip_where_segments_follow_on(tmp_path):
    path = combine(tmp_path / "a.mkv", picture_track(shot(1, 288), rate=FILM), tone(213, 12, codec="flac"))
    plan = planned(path, [0, 5, 5, 0, 4, 0], seconds=6, min_seconds=1, max_seconds=2.5)
    summary = write_files(plan, tmp_path / "out")
    first, second, third = summary["segments"]
    assert first["end_frame"] == second["start_frame"] < second["end_frame"] < third["start_frame"]
    for name in ("reel.mp4", "clips/02.mp4"):
        samples = np.pad(hear(tmp_path / "out" / name)[0], 1)
        # The tone itself moves by 0.011 from one sample to the next.
        assert np.abs(np.diff(samples)).max() < 0.02
    around = hear(tmp_path / "out/reel.mp4")[0, round(second["reel_start_s"] * RATE) - 2260 :][:4520]
    assert np.abs(around).reshape(-1, 226).max(axis=1) == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize(
    ("layout", "channel", "gains"),
    [("stereo", 1, (0, 1)), ("mono", 0, (1, 1)), ("5.1", 2, (0.5, 0.5)), ("5.1", 4, (0.5, 0))],
)
def test_each_channel_reaches_its_side(tmp_path, layout, channel, gains):
    def one_channel(container):
        stream = container.add_stream("flac", 44100, layout=layout)
        rows = np.zeros((stream.layout.nb_channels, 2 * 44100), np.float32)
        rows[channel] = 0.4 * np.sin(np.arange(2 * 44100) / 20)
        frame = av.AudioFrame.from_ndarray(rows, format="fltp", layout=layout)
        frame.sample_rate = 44100
        frame.pts = 0
        return [*stream.encode(frame), *stream.encode()]

    path = combine(tmp_path / "a.mkv", picture_track(shot(1, 20)), one_channel)
    write_reel(planned(path, [1]), str(tmp_path / "reel.mp4"))
    levels = np.abs(hear(tmp_path / "reel.mp4")[:, 10_000:80_000]).max(axis=1)
    assert levels == pytest.approx(0.4 * np.array(gains), abs=0.03)


def test_recordings_that_are_joined_keep_their_frames_and_sound(tmp_path):
    images = numbered([*shot(1, 60), *shot(2, 60)])
    parts = [
        add_sound(
            film(tmp_path / "s.mp4", images[at : at + 60]), tmp_path / f"{at}.ts", beeps([3], 6), shift=2
        )
        for at in (0, 60)
    ]
    write_files(planned(join(tmp_path / "a.ts", *parts), [0, 0, 0, 0, 1, 0], seconds=2), tmp_path / "out")
    assert list(map(number_of, watch(tmp_path / "out/reel.mp4")[1])) == list(range(80, 100))
    assert onsets(hear(tmp_path / "out/reel.mp4")[0]) == pytest.approx([1], abs=0.003)


@pytest.mark.long
def test_a_browser_plays_the_reel_and_reads_the_chapters(tmp_path):
    path = combine(tmp_path / "a.mkv", picture_track(shot(1, 120)), tone(213, 12))
    summary = write_files(planned(path, SCORES, seconds=4), tmp_path)
    page_text = '<video id="v" src="reel.mp4" muted autoplay><track id="t" kind="chapters" default></video>'
    (tmp_path / "index.html").write_text(page_text)
    with open_page() as page:
        page.goto((tmp_path / "index.html").as_uri())
        page.evaluate(
            "text => { t.src = URL.createObjectURL(new Blob([text])); t.track.mode = 'hidden'; }",
            (tmp_path / "chapters.vtt").read_text(),
        )
        page.wait_for_function("v.ended && t.readyState == 2")
        assert page.evaluate("[v.duration, v.videoWidth, v.webkitAudioDecodedByteCount > 0]") == [4, 96, True]
        cues = page.evaluate("[...t.track.cues].map(cue => [cue.startTime, cue.endTime])")
    assert cues == [[segment["start_s"], segment["end_s"]] for segment in summary["segments"]]


def test_a_file_that_has_changed_since_the_plan_is_refused(tmp_path):
    plan = planned(path := film(tmp_path / "a.mp4", shot(1, 120)), SCORES, seconds=4)
    film(path, shot(1, 50))
    with pytest.raises(VideoError, match=r"a\.mp4: it no longer has the frames"):
        write_files(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()
