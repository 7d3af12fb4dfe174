"""Each way of saving a video gives the features of its plain twin."""

import struct
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from clipgist.video import colour
from tests.media import RATE, SIZE, add_silence, averages, features, read, remux, street, views, write
from tests.references import cosine, view

SETTINGS = {"clip_seconds": 2, "stride_seconds": 1, "windows": "1,full"}
KEYS = [(0, "1"), (0, "full"), (1, "1"), (1, "full")]


def plain(images):
    """The twin's features, worked out from the images themselves."""
    clips = [images[:1], images[: 2 * RATE], images[RATE : RATE + 1], images[RATE : 3 * RATE]]
    return features(view(np.mean(clip, axis=0, dtype=np.float32) / 255) for clip in clips)


@cache
def twin():
    return plain(street())


def likeness(path, expected=None):
    clips, end = read(path, **SETTINGS)
    found = views(clips)
    assert (sorted(found), end.damage, end.lost_clips) == (KEYS, (), ())
    return cosine(features(found[key] for key in KEYS), twin() if expected is None else expected).min()


def saved_image(path):
    clips, _ = read(path, windows="1", save_images=True)
    return cv2.imdecode(np.frombuffer(clips[0].pictures["1"], np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *(("libx264", suffix) for suffix in ("mp4", "mov", "mkv", "avi", "ts", "flv", "h264")),
        *(("libx265", suffix) for suffix in ("mp4", "mkv", "ts", "hevc")),
        *(("mpeg4", suffix) for suffix in ("mp4", "avi", "ts")),
        ("libvpx", "webm"),
        ("libvpx-vp9", "webm"),
        ("libvpx-vp9", "mp4"),
        ("libsvtav1", "mp4"),
        ("libsvtav1", "webm"),
        ("mpeg2video", "ts"),
    ],
)
def test_codecs_and_containers(tmp_path, codec, suffix):
    assert likeness(write(tmp_path / f"a.{suffix}", street(), codec=codec)) >= 0.985


@pytest.mark.parametrize(
    "how",
    [
        {"codec": "prores_ks", "pixels": "yuv422p10le"},
        {"codec": "prores_ks", "pixels": "yuva444p10le"},
        {"pixels": "yuv420p10le"},
        {"pixels": "yuv422p"},
        {"pixels": "yuv444p"},
        {"codec": "mjpeg", "pixels": "yuvj422p"},
        {"codec": "libx264rgb", "pixels": "rgb24"},
        {"codec": "png", "pixels": "rgba"},
        {"codec": "rawvideo", "pixels": "uyvy422"},
        {"codec": "ffv1", "pixels": "yuv444p16le"},
        *(
            {"matrix": m, "full_range": full}
            for m in ("itu601", "itu709", "bt2020")
            for full in (False, True)
        ),
        {"matrix": "itu709", "full_range": True, "pixels": "yuv420p10le"},
    ],
    ids=str,
)
def test_pixel_formats_and_colours(tmp_path, how):
    path = write(tmp_path / ("a.mkv" if how.get("codec") == "ffv1" else "a.mov"), street(), **how)
    assert likeness(path) >= 0.985
    # A wrong matrix or range can pass a cosine, but it shifts the colours.
    assert np.percentile(np.abs(cv2.blur(saved_image(path) - street()[0].astype(float), (15, 15))), 95) < 3


def test_grey(tmp_path):
    grey = [np.repeat(image[..., 1:2], 3, axis=2) for image in street()]
    assert likeness(write(tmp_path / "a.mkv", grey, codec="ffv1", pixels="gray"), plain(grey)) >= 0.985


def test_gif(tmp_path):
    first, *rest = frames = [Image.fromarray(image).quantize(dither=0) for image in street()]
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    assert likeness(tmp_path / "a.gif", plain([np.asarray(f.convert("RGB")) for f in frames])) >= 0.985


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "bmp", "tiff"])
def test_a_still_image_is_one_clip(tmp_path, suffix):
    options = {"quality": 100} if suffix in ("jpg", "webp") else {}
    Image.fromarray(street()[0]).save(tmp_path / f"a%d.{suffix}", **options)
    [clip], end = read(tmp_path / f"a%d.{suffix}", windows="1,3,full")
    [gist] = averages(clip)
    assert (clip.frame_count, sorted(row["window"] for row in gist.rows), end.damage) == (
        1,
        ["1", "3", "full"],
        (),
    )
    assert cosine(features([gist.image])[0], twin()[0]) >= 0.985


@pytest.mark.parametrize("exif", range(1, 9))
def test_a_photograph_is_turned_as_its_exif_says(tmp_path, exif):
    tags = Image.Exif()
    tags[0x0112] = exif
    Image.fromarray(street()[0]).save(tmp_path / "a.jpg", quality=98, exif=tags)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), float)
    assert np.abs(saved_image(tmp_path / "a.jpg") - shown).mean() < 1


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, 1)),  # An upright phone: turn clockwise to show.
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), lambda image: np.rot90(image, 3)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).swapaxes(0, 1)),
    ],
)
def test_rotation_and_mirroring(tmp_path, matrix, store):
    path = write(tmp_path / "a.mp4", [store(image) for image in street()])
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert likeness(path) >= 0.985
    assert np.abs(saved_image(path) - street()[0].astype(float)).mean() < 3


def test_non_square_pixels(tmp_path):
    wide = street(size=(640, 360))
    squeezed = [cv2.resize(image, (480, 360), interpolation=cv2.INTER_AREA) for image in wide]
    path = write(tmp_path / "a.mp4", squeezed, tags={"sample_aspect_ratio": Fraction(4, 3)})
    assert likeness(path, plain(wide)) >= 0.985
    assert saved_image(path).shape == (360, 640, 3)


def test_odd_sizes(tmp_path):
    odd = street(size=(321, 243))
    assert likeness(write(tmp_path / "a.webm", odd, codec="libvpx-vp9"), plain(odd)) >= 0.985


@pytest.mark.parametrize("restart", [False, True])
def test_a_size_change_in_mid_stream(tmp_path, restart):
    """Two transport streams joined as bytes, with a clock that runs on or starts again."""
    large = street(size=(640, 480))
    small = [cv2.resize(image, (480, 360), interpolation=cv2.INTER_AREA) for image in large]
    times = [1 + number / RATE for number in range(30)]
    first = write(tmp_path / "1.ts", large[:15], times=times)
    second = write(tmp_path / "2.ts", small[15:], times=times if restart else times[15:])
    (tmp_path / "a.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert likeness(tmp_path / "a.ts", plain(large)) >= 0.985
    clips, _ = read(tmp_path / "a.ts", save_images=True)
    assert cv2.imdecode(np.frombuffer(clips[0].pictures["full"], np.uint8), 1).shape == (480, 640, 3)


def high_dynamic_range(image, transfer):
    """Standard-range RGB as ITU-R BT.2408 maps it: white at 203 nits, in BT.2020 primaries."""
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = (image / 255) ** 2.4 @ to_2020.T
    if transfer == 16:
        power = (light * 203 / 10000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    elif transfer == 18:
        display = light * 0.203
        scene = display * np.maximum(display @ [0.2627, 0.678, 0.0593], 1e-9)[..., None] ** (-0.2 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    else:
        signal = light ** (1 / 2.4)
    return np.rint(signal.clip(0, 1) * 65535).astype(np.uint16)


@pytest.mark.parametrize("transfer", [16, 18, 14], ids=["PQ", "HLG", "wide gamut"])
def test_tone_mapping_brings_hdr_closer_to_its_twin(tmp_path, monkeypatch, transfer):
    images = [high_dynamic_range(image, transfer) for image in street()]
    tags = {"color_trc": transfer, "color_primaries": 9}
    path = write(
        tmp_path / "a.mp4", images, codec="libx265", pixels="yuv420p10le", matrix="bt2020", tags=tags
    )
    mapped = likeness(path)
    monkeypatch.setattr(colour, "to_standard_range", lambda rgb, layout: rgb)
    assert mapped >= 0.985
    assert mapped > likeness(path)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_frame_weighs_as_long_as_it_is_shown(tmp_path, suffix):
    """One frame is held across the start of the second clip, and another for a moment."""
    kept = [number for number in range(30) if not (6 < number < 17 or number == 22)]
    path = write(tmp_path / f"a.{suffix}", [street()[n] for n in kept], times=[n / RATE for n in kept])
    held = [street()[max(n for n in kept if n <= number)] for number in range(30)]
    assert likeness(path, plain(held)) >= 0.985
    assert (
        np.abs(views(read(path, **SETTINGS)[0])[1, "full"] - view(np.mean(held[10:], 0) / 255)).mean() < 0.01
    )


def test_a_high_frame_rate_does_not_overflow_the_sums(tmp_path):
    images = [image for image in street() for _ in range(30)]
    assert likeness(write(tmp_path / "a.mp4", images, rate=300, options={"g": "300"})) >= 0.985


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_start_that_is_not_zero(tmp_path, suffix):
    assert (
        likeness(remux(write(tmp_path / "b.mp4", street()), tmp_path / f"a.{suffix}", shift=1234.5)) >= 0.985
    )


def test_an_edit_list_hides_the_frames_before_it(tmp_path):
    longer = write(tmp_path / "b.mp4", street(seed=2)[:7] + street(), options={"sc_threshold": "0"})
    assert likeness(remux(longer, tmp_path / "a.mp4", shift=-0.7)) >= 0.985


def test_times_that_give_only_the_decoding_order(tmp_path):
    def forget(packet):
        packet.pts = packet.dts

    assert (
        likeness(remux(write(tmp_path / "b.mp4", street()), tmp_path / "a.mp4", shift=0.2, change=forget))
        >= 0.985
    )


@pytest.mark.parametrize(
    "how",
    [("a.mkv", {"live": "1"}), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"})],
    ids=["live Matroska", "fragmented MP4"],
)
def test_an_absent_duration_and_frame_count(tmp_path, how):
    assert likeness(write(tmp_path / how[0], street(), container_options=how[1])) >= 0.985


@pytest.mark.parametrize("milliseconds", [500, 9e5, 1e12])
def test_a_false_duration(tmp_path, milliseconds):
    path = write(tmp_path / "a.mkv", street(), container_options={"write_crc32": "0"})
    data = bytearray(path.read_bytes())
    struct.pack_into(">d", data, data.index(b"\x44\x89\x88") + 3, milliseconds)
    path.write_bytes(data)
    assert likeness(path) >= 0.985


@pytest.mark.parametrize("count", [0, 7, 5000])
def test_a_false_frame_count(tmp_path, count):
    path = write(tmp_path / "a.avi", street(), codec="mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, count)
    struct.pack_into("<I", data, data.index(b"strh") + 40, count)
    path.write_bytes(data)
    assert likeness(path) >= 0.985


def test_cover_art_sound_and_a_smaller_stream_are_passed_over(tmp_path):
    main = write(tmp_path / "main.mp4", street())
    small = write(tmp_path / "small.mp4", street(seed=2, size=(160, 120)))
    with (
        av.open(str(tmp_path / "a.mp4"), "w") as output,
        av.open(str(small)) as one,
        av.open(str(main)) as two,
    ):
        streams = [output.add_stream_from_template(source.streams.video[0]) for source in (one, two)]
        for stream in streams:
            stream.disposition = av.stream.Disposition.default
        cover = output.add_stream("mjpeg", RATE)
        cover.width, cover.height, cover.pix_fmt = 2 * SIZE[0], 2 * SIZE[1], "yuvj420p"
        cover.disposition = av.stream.Disposition.attached_pic
        output.mux(add_silence(output))
        output.mux(cover.encode(av.VideoFrame.from_ndarray(street(seed=2)[0], format="rgb24")))
        for source, stream in zip((one, two), streams, strict=True):
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    with av.open(str(tmp_path / "a.mp4")) as made:
        assert (len(made.streams.video), len(made.streams.audio)) == (3, 1)
    assert likeness(tmp_path / "a.mp4") >= 0.985


def test_tags_that_are_not_utf8(tmp_path):
    path = write(
        tmp_path / "a.mkv", street(), prepare=lambda container, _: container.metadata.update(title="cafe!")
    )
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9\xff"))
    assert likeness(path) >= 0.985
