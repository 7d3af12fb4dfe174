"""Builds awkward files out of plain ones, and reads back what was seen and heard in them."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np

from clipgist.extraction.outcome import outcome_of
from tests.media import averages, read, spec, write

TWO_SECONDS = {"clip_seconds": 2, "stride_seconds": 2}
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}


def ramp(start, stop, *, size=(64, 48), rate=10, noise=0):
    """Grey frames whose level is 20 + 15 times their time. Noise makes the file large."""
    random = np.random.default_rng(0)
    return [
        (round(20 + 15 * n / rate) + random.integers(-noise, noise + 1, (size[1], size[0], 1)))
        .repeat(3, axis=2)
        .astype(np.uint8)
        for n in range(round(start * rate), round(stop * rate))
    ]


def ramp_levels(seconds):
    """The levels of a ramp's two-second clips."""
    return [20 + 15 * (start + 0.95) for start in range(0, seconds, 2)]


def watch(path, cuts=(), **settings):
    """Each clip's mean level and the file's outcome, from pieces that start at `cuts`."""
    settings = TWO_SECONDS | settings
    bounds = zip((0, *cuts), (*cuts, None), strict=True)
    pieces = [read(path, {"first": first, "stop": stop}, **settings) for first, stop in bounds]
    levels = [255 * averages(clip)[0].image.mean(dtype=float) for clips, _ in pieces for clip in clips]
    return levels, outcome_of([end for _, end in pieces], spec(**settings).grid)


def pictures(path, **settings):
    """Each clip's average at full size."""
    clips, _ = read(path, save_images=True, **settings)
    return [cv2.imdecode(np.frombuffer(c.pictures["full"], np.uint8), cv2.IMREAD_COLOR_RGB) for c in clips]


def listen(path, **piece):
    """Each two-second clip's sound."""
    clips, _ = read(path, piece, features="audio", **TWO_SECONDS)
    return [clip.inputs["audio"].value for clip in clips]


def pitches(path, **piece):
    """Each two-second clip's loudest pitch to the nearest 10 Hz: 0 for silence, and None without sound."""
    return [
        None if one is None else round(np.abs(np.fft.rfft(one, 32000)).argmax() / 20) * 10
        for one in listen(path, **piece)
    ]


def tone(pitch, seconds, *, codec="aac", start=0, layout="mono", **attributes):
    """A sound track for `combine`. A pitch of 0 is silence."""

    def add(container):
        stream = container.add_stream(codec, 48000, layout=layout)
        for name, value in attributes.items():
            setattr(stream, name, value)

        def packets():
            samples = 0.4 * np.sin(2 * np.pi * pitch * np.arange(48000 * seconds) / 48000)
            for first in range(0, len(samples), 1920):
                rows = np.stack([samples[first : first + 1920]] * stream.layout.nb_channels)
                frame = av.AudioFrame.from_ndarray(rows.astype(np.float32), format="fltp", layout=layout)
                frame.sample_rate = 48000
                frame.time_base = Fraction(1, 48000)
                frame.pts = first + round(start * 48000)
                yield from stream.encode(frame)
            yield from stream.encode()

        return packets()

    return add


def film(images, *, codec="libx264", start=0, rate=10, **attributes):
    """A picture track for `combine`."""

    def add(container):
        stream = container.add_stream(codec, Fraction(rate), {"g": "10", "bf": "0", "qmax": "8"})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.thread_count = 1
        for name, value in attributes.items():
            setattr(stream, name, value)

        def packets():
            for number, image in enumerate(images, round(start * Fraction(rate))):
                frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame.pts = number
                frame.time_base = 1 / Fraction(rate)
                yield from stream.encode(frame)
            yield from stream.encode()

        return packets()

    return add


def combine(path, *tracks, **options):
    """Write a file with these tracks, and these options for its container."""
    with av.open(str(path), "w", container_options=options) as container:
        sources = [add(container) for add in tracks]
        packets = [packet for source in sources for packet in source]
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def join(path, *parts):
    path.write_bytes(b"".join(part if isinstance(part, bytes) else part.read_bytes() for part in parts))
    return path


def box(kind, *contents):
    body = b"".join(contents)
    return struct.pack(">I", len(body) + 8) + kind + body


def rewrite(data, path, change):
    """MP4 bytes with `change` applied to the contents of each box at a path. The `moov` box must be last."""
    if not path:
        return change(data)
    boxes = []
    while data:
        size, kind = struct.unpack_from(">I4s", data)
        body = data[8:size]
        if kind == path[0]:
            fields = 8 if kind == b"stsd" else 0
            body = body[:fields] + rewrite(body[fields:], path[1:], change)
        boxes.append(box(kind, body))
        data = data[size:]
    return b"".join(boxes)


def coded(tmp_path, image):
    """One picture as HEVC: its settings' box, and its data."""
    # If B-frames are allowed, x265 takes a lone frame's decoding time from uninitialised memory.
    options = {"x265-params": "log-level=none:bframes=0"}
    with av.open(str(write(tmp_path / "tile.mp4", [image], codec="libx265", options=options))) as container:
        stream = container.streams.video[0]
        return box(b"hvcC", stream.codec_context.extradata), bytes(next(container.demux(stream)))


def heic(path, images, *, grid=None, columns=1, primary=1, turns=(), kind=b"grid"):
    """Write HEVC items. With `grid`, a size, all but the last are tiles and the last is a gain map."""
    settings, payloads = zip(*(coded(path.parent, image) for image in images), strict=True)
    payloads = list(payloads)
    kinds = [b"hvc1"] * len(images)
    properties = [
        [codec, box(b"ispe", struct.pack(">4x2I", *image.shape[1::-1]))]
        for codec, image in zip(settings, images, strict=True)
    ]
    references = b""
    if grid:
        tiles = range(1, len(images))
        primary = len(images) + 1
        kinds.append(kind)
        payloads.append(struct.pack(">2x2B2H", len(tiles) // columns - 1, columns - 1, *grid))
        properties.append([box(b"ispe", struct.pack(">4x2I", *grid))])
        references = box(b"dimg", struct.pack(f">{len(tiles) + 2}H", primary, len(tiles), *tiles))
    properties[primary - 1] += [box(name, bytes([value])) for name, value in turns]
    start = box(b"ftyp", b"heic\0\0\0\0mif1heic")
    names, places, links = b"", b"", b""
    offset = len(start) + 8
    number = 1
    for item, (name, payload, described) in enumerate(zip(kinds, payloads, properties, strict=True), 1):
        names += box(b"infe", struct.pack(">B3xH2x4sx", 2, item, name))
        places += struct.pack(">H2xH2I", item, 1, offset, len(payload))
        links += struct.pack(">HB", item, len(described)) + bytes(range(number, number + len(described)))
        offset += len(payload)
        number += len(described)
    count = struct.pack(">H", len(kinds))
    meta = box(
        b"meta",
        bytes(4),
        box(b"hdlr", struct.pack(">8x4s13x", b"pict")),
        box(b"pitm", struct.pack(">4xH", primary)),
        box(b"iloc", bytes(4), b"\x44\0", count, places),
        box(b"iinf", bytes(4), count, names),
        box(b"iref", bytes(4), references),
        box(
            b"iprp",
            box(b"ipco", *(one for some in properties for one in some)),
            box(b"ipma", bytes(6), count, links),
        ),
    )
    return join(path, start, box(b"mdat", *payloads), meta)
