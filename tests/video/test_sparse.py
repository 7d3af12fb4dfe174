"""Decoding only what the wanted frames depend on gives the pictures of a full decode, for less work."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import av
import numpy as np
import pytest

from clipgist.evaluation.footage import group_tracks
from clipgist.evaluation.tracks import ClipFingerprint, make_tracks
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import CLIPS, ExtractionSpec, Output, VideoChunk
from clipgist.features.embed import Embed
from clipgist.features.pixels import RawPixels
from clipgist.video.reader import VideoDecoder
from clipgist.video.sampling import Sampling
from clipgist.video.spans import FOREVER, SECOND, ClipGrid, Span
from clipgist.video.stills import Shape, read_pictures
from tests.media import read, remux, street, views, write
from tests.video.making import join

RATE = 30
X264 = "bframes=3:b-adapt=0:scenecut=0:threads=1"
X265 = "log-level=none:keyint=40:pools=none:frame-threads=1"
IRREGULAR = np.cumsum(np.random.default_rng(0).choice([0.02, 0.04, 0.9], 150, p=[0.4, 0.57, 0.03]))


def x264(params="", **more):
    return {"options": {"g": "40", "x264-params": f"{X264}:{params}"}, **more}


def x265(params):
    return {"codec": "libx265", "options": {"x265-params": f"{X265}:{params}"}}


KINDS = {
    "pyramid.mp4": x264(),
    "deep.mkv": x264("bframes=16"),
    "open.mp4": x264("open-gop=1"),
    "open.ts": x264("open-gop=1"),
    "no-pts.avi": x264(),
    "refresh.mp4": x264("intra-refresh=1:bframes=0"),
    "interlaced.mp4": x264("interlaced=1"),
    "intra.mp4": x264("keyint=1"),
    "irregular.mp4": x264(times=IRREGULAR),
    "fragmented.mp4": x264(container_options={"movflags": "frag_keyframe+empty_moov"}),
    "hevc.mp4": x265("open-gop=1"),
    "layers.mp4": x265("temporal-layers=3:bframes=3:b-adapt=0"),
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "40"}},
    "av1.mp4": {"codec": "libsvtav1", "options": {"g": "40"}},
    "mpeg4.mp4": {"codec": "mpeg4"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
}
FILES = [*KINDS, "joined.ts", "joined.mp4", "edited.mp4"]


def walk(seconds, seed=1):
    return street(seconds, RATE, (96, 64), seed)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")

    @cache
    def make(name):
        path = folder / name
        if name == "joined.ts":
            return join(path, make("open.ts"), make("open.ts"))
        if name == "joined.mp4":
            return join(path, make("pyramid.mp4"), make("hevc.mp4"))
        if name == "edited.mp4":
            return remux(make("open.mp4"), path, shift=-0.5)
        return write(path, walk(5), rate=RATE, **KINDS[name])

    return make


@pytest.fixture
def decoded(monkeypatch):
    """The index of each frame that a decoder has made."""
    indices = []
    decode = VideoDecoder._decode

    def counting(*args):
        for index, picture in decode(*args):
            indices.append(index)
            yield index, picture

    monkeypatch.setattr(VideoDecoder, "_decode", counting)
    return indices


def pictures(path, indices=None, threads=1):
    """Some frames by a sparse decode, or all by a full one."""
    with VideoDecoder(str(path), threads=threads) as video:
        timeline = video.timeline(Span(0, FOREVER))
        if indices is None:
            found = enumerate(video.frames(timeline, range(len(timeline.pts_us) - 1)))
        else:
            found = read_pictures(video, timeline, indices)
        return {index: picture.frame.to_ndarray().tobytes() for index, picture in found}


def stills_spec(clip_seconds=2, stride_seconds=0.7, **fields):
    features = {
        "embed": Embed(image_size=16, seconds=0.9),
        "pixels": RawPixels(Sampling("centres", 1, Shape(16))),
    }
    outputs = (Output(CLIPS), *map(Output, features))
    return ExtractionSpec(ClipGrid.from_seconds(clip_seconds, stride_seconds), outputs, features, **fields)


def clips_of(path, spec, cuts=(), **chunk):
    chunks = [VideoChunk("a", str(path), *bounds, **chunk) for bounds in pairwise([0, *cuts, None])]
    return [clip for one in chunks for clip in list(decode_chunk(one, spec))[:-1]]


def stills_of(clips):
    """Each picture that goes to an encoder, by its feature and time."""
    found = {}
    for clip in clips:
        found |= {("pixels", row["time_s"]): row["features"].tobytes() for row in clip.inputs["pixels"].value}
        if embed := clip.inputs.get("embed"):
            images = [picture.image.tobytes() for picture in embed.value for _ in picture.rows]
            found |= {("embed", row["step"]): image for row, image in zip(embed.frames, images, strict=True)}
    return found


@pytest.mark.parametrize("name", FILES)
def test_any_frames_are_those_of_a_full_decode(made, name):
    every = pictures(made(name))
    random = np.random.default_rng(0)
    for trial, count in enumerate([1, 1, 2, 3, 5, 8, 20, 60]):
        wanted = random.choice(len(every), count).tolist()
        found = pictures(made(name), wanted, threads=1 + 3 * (trial % 2))
        assert list(found) == sorted(set(wanted))
        assert [index for index in found if found[index] != every[index]] == []


@pytest.mark.parametrize("name", ["pyramid.mp4", "open.ts", "hevc.mp4", "vp9.webm", "av1.mp4", "mpeg4.mp4"])
def test_wanted_frames_are_pyavs_own_and_cost_only_what_they_depend_on(made, decoded, name):
    with av.open(str(made(name))) as container:
        frames = list(container.decode(video=0))
        every = [frame.to_ndarray().tobytes() for frame in frames]
    keys = [index for index, frame in enumerate(frames) if frame.key_frame]
    wanted = [keys[1] + 9, keys[3]]
    assert pictures(made(name), wanted) == {index: every[index] for index in wanted}
    has_b_frames = not name.startswith(("vp9", "av1"))
    assert len(decoded) <= (9 if has_b_frames else 11)
    assert all(keys[1] <= index <= wanted[0] + 4 or index == keys[3] for index in decoded)


@pytest.mark.parametrize(
    "name", ["pyramid.mp4", "open.ts", "hevc.mp4", "irregular.mp4", "intra.mp4", "no-pts.avi"]
)
@pytest.mark.parametrize("fingerprints", [True, False])
def test_clips_do_not_depend_on_chunks_or_on_what_else_is_decoded(made, name, fingerprints):
    spec = stills_spec(1, 0.7, fingerprints=fingerprints)
    full = clips_of(made(name), replace(spec, frame_stats=True))
    assert len(full) >= 6
    assert {clip.fingerprint is not None for clip in full} == {fingerprints}
    for clips in (clips_of(made(name), spec), clips_of(made(name), spec, [1, 2, 5])):
        assert [(c.span, c.frame_count, c.flags, c.fingerprint) for c in clips] == [
            (c.span, c.frame_count, c.flags, c.fingerprint) for c in full
        ]
        assert stills_of(clips) == stills_of(full)


def test_small_windows_are_the_same_without_a_full_one(made, decoded):
    settings = {"clip_seconds": 2, "stride_seconds": 2}
    small = views(read(made("pyramid.mp4"), windows="1,3", **settings)[0])
    assert len(decoded) < 0.7 * 120
    every = views(read(made("pyramid.mp4"), windows="1,3,full", **settings)[0])
    assert len(small) == 4
    assert all(np.array_equal(image, every[key]) for key, image in small.items())


def test_scoring_decodes_less_than_a_store_and_stored_clips_need_only_their_picks(tmp_path, decoded):
    path = write(tmp_path / "a.mp4", walk(5) * 2, rate=RATE, **x264("keyint=150"))
    spec = ExtractionSpec(ClipGrid.from_seconds(10, 5), (Output(CLIPS), Output("embed")), {"embed": Embed()})
    shares = []
    for one, stored in ((spec, {}), (replace(spec, fingerprints=False), {}), (spec, {Output(CLIPS): 1})):
        decoded.clear()
        [clip] = clips_of(path, one, stored=stored)
        assert len(clip.inputs["embed"].frames) == 5
        assert (clip.flags is None) == bool(stored)
        shares.append(len(decoded) / 300)
    assert shares == pytest.approx([0.52, 0.37, 0.37], abs=0.03)


@pytest.mark.parametrize("name", ["pyramid.mp4", "open.mp4", "mpeg4.mp4", "hevc.mp4"])
def test_damage_that_a_full_decode_finds_is_found_or_harmless(made, tmp_path, name):
    spec = stills_spec(1, 1, fingerprints=False)
    expected = stills_of(clips_of(made(name), spec))
    with av.open(str(made(name))) as container:
        packets = [(one.pos, one.size) for one in container.demux(video=0) if one.size][1:]
    random = np.random.default_rng(0)
    path = tmp_path / name
    noticed = 0
    for trial, (position, size) in enumerate(random.permutation(packets)[:12]):
        data = bytearray(made(name).read_bytes())
        start = position + size // 2 * (trial % 2)
        data[start : position + size] = bytes(position + size - start)
        path.write_bytes(data)
        threads = 3 if trial % 3 else 1
        full = clips_of(path, replace(spec, frame_stats=True), threads=threads)
        # What a codec does not notice spoils a full decode too.
        spoilt = stills_of(full)
        found = stills_of(clips_of(path, spec, threads=threads))
        assert [
            key for key, image in found.items() if image not in (expected.get(key), spoilt.get(key))
        ] == []
        assert found.keys() >= spoilt.keys()
        noticed += len(full) < 5
    assert noticed


@pytest.mark.parametrize("name", ["pyramid.mp4", "mpeg4.mp4"])
def test_threads_find_the_damage_that_one_thread_finds(tmp_path, name):
    """The frames are large enough that one is still being decoded when its successor is done."""
    path = write(tmp_path / name, street(0.4, RATE, (640, 360)) * 4, rate=RATE, **KINDS[name])
    whole = path.read_bytes()
    with av.open(str(path)) as container:
        packets = sorted((one.pts, one.pos, one.size) for one in container.demux(video=0) if one.size)

    def is_noticed(index, threads, is_sparse):
        with VideoDecoder(str(path), threads=threads) as video:
            timeline = video.timeline(Span(0, FOREVER))
            # The first frame is wanted too, so that the damage is met after a seek.
            sparse = video.frames_at(timeline, np.array([0, index]))
            list(sparse if is_sparse else video.frames(timeline, range(len(packets))))
            return bool(timeline.damage)

    for index, (_, position, size) in list(enumerate(packets))[36:]:
        path.write_bytes(whole[: position + size // 2] + bytes(size - size // 2) + whole[position + size :])
        found = [is_noticed(index, threads, is_sparse) for threads in (1, 4) for is_sparse in (True, False)]
        assert found == [True] * 4, index


def test_a_wanted_b_frame_is_lost_with_the_later_frame_that_it_is_built_from(made, tmp_path):
    spec = stills_spec(1, 1, fingerprints=False)
    with av.open(str(made("pyramid.mp4"))) as container:
        packets = sorted((p.pts, p.pos, p.size) for p in container.demux(video=0) if p.size)
    _, position, size = packets[16]  # The first clip's middle frame is the 15th.
    data = bytearray(made("pyramid.mp4").read_bytes())
    data[position + size // 2 : position + size] = bytes(size - size // 2)
    (tmp_path / "a.mp4").write_bytes(data)
    clips = clips_of(tmp_path / "a.mp4", spec, stored={Output(CLIPS): 0b11111, Output("embed"): 0b11111})
    assert [clip.number for clip in clips] == [2, 3, 4]


def test_sparse_fingerprints_match_full_ones_of_copies_and_cuts(tmp_path):
    def fingerprints(number, images, kind, windows):
        path = write(tmp_path / f"{number}.mp4", images, rate=RATE, **kind)
        clips, _ = read(path, windows=windows, clip_seconds=2, stride_seconds=1)
        return [ClipFingerprint(number, "file", c.span.start / SECOND, c.fingerprint) for c in clips]

    one, other = walk(7), walk(7, seed=2)
    videos = [
        fingerprints(0, one, x264(), "full"),
        fingerprints(1, one, x264(), "1"),
        fingerprints(2, one[23:], x264("bframes=16"), "1"),
        fingerprints(3, other, x264("keyint=1"), "1"),
        fingerprints(4, other[37:], x264(), "full"),
    ]
    for full, sparse in zip(videos[0], videos[1], strict=True):
        levels = [
            np.frombuffer(clip.fingerprint, "u1").reshape(-1, 36).astype(int) for clip in (full, sparse)
        ]
        assert np.array_equal(levels[0][:4], levels[1][:4])
        assert np.abs(levels[0] - levels[1]).mean() < 0.5
    assert group_tracks(make_tracks(clip for clips in videos for clip in clips), 5).tolist() == [
        0,
        0,
        0,
        1,
        1,
    ]


def turned(images):
    return [np.ascontiguousarray(image[::-1]) for image in images]


@pytest.mark.parametrize("fingerprints", [True, False])
@pytest.mark.parametrize(
    ("scene", "params", "expected"),
    [
        (lambda: walk(7), "", (False, False, False)),
        (lambda: walk(7)[:127] + turned(walk(7))[127:], "", (True, False, False)),
        (lambda: walk(7)[:127] + turned(walk(7))[127:], "scenecut=40", (True, False, False)),
        (lambda: walk(7)[:150] + turned(walk(7))[150:], "", (True, False, False)),
        (lambda: [*walk(7)[:80], walk(7)[0] | 255, *walk(7)[81:]], "", (False, False, False)),
        (lambda: [image // 10 for image in walk(7)], "", (False, True, True)),
        (lambda: [walk(7)[0] // 12] * 70 + walk(7)[70:], "", (True, False, False)),
    ],
    ids=["plain", "cut within a GOP", "cut makes a key", "cut at a key", "flash", "dark", "briefly dark"],
)
def test_flags_of_sparse_passes(tmp_path, scene, params, expected, fingerprints):
    path = write(tmp_path / "a.mp4", scene(), rate=RATE, **x264(f"keyint=150:{params}"))
    spec = ExtractionSpec(ClipGrid.from_seconds(7, 7), (Output(CLIPS),), fingerprints=fingerprints)
    [clip] = clips_of(path, spec)
    assert clip.flags == expected
