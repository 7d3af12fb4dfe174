import json
import os
import subprocess
import sys

import av
import pytest

from clipgist import UsageError, fetch, load_model
from clipgist.fetching import downloader
from clipgist.fetching.links import gather_links
from tests import media
from tests.fetching.site import PLUGINS, SECONDS, Site, make_files
from tools.processes import ROOT, invoke

# Only the tests' extractor may run, so that no link can lead anywhere else.
OPTIONS = ["--plugin-dirs", str(PLUGINS), "--use-extractors", "Loopback", "--retries", "0", "--proxy", ""]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_files(tmp_path_factory.mktemp("site"))


@pytest.fixture
def site(files):
    with Site(files) as site:
        yield site
        site.shutdown()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No FFmpeg.

    def run(links, *more, **settings):
        settings = {"pause_seconds": 0, "progress": False} | settings
        return fetch(links, tmp_path / "out", yt_dlp=[*OPTIONS, *more], **settings)

    return run


def names(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize(("more", "codec"), [([], "h264"), (["-f", "slow+sound"], "vp9")])
def test_picture_and_sound_arrive_in_one_file(tmp_path, site, run, more, codec):
    summary = run(site.add("a"), *more)
    assert (summary.failed, names(tmp_path / "out")) == ([], ["a.info.json", "a.mp4"])
    assert len(site.asked("/media")) == 2
    with av.open(summary.fetched[0]) as container:
        assert [stream.codec_context.name for stream in container.streams] == [codec, "aac"]
        frames = list(container.decode())
    assert sum(isinstance(frame, av.VideoFrame) for frame in frames) == 10 * SECONDS
    assert sum(getattr(frame, "samples", 0) for frame in frames) >= 8000 * SECONDS
    assert len(json.loads((tmp_path / "out/a.info.json").read_text())["heatmap"]) == 4


def test_the_command_says_what_it_skipped_and_asks_nothing_twice(tmp_path, site):
    links = [
        site.add("good", [0.5] * 100, duration=1300),
        site.add("short", [0.5] * 100),
        site.add("cold", [0.01] * 100, duration=1300),
        site.add("bare", heatmap=None),
        site.add("live", is_live=True),
        f"{site.url}/watch/gone",
    ]
    (tmp_path / "links.txt").write_text(
        f"\ufeff# Walks\r\n{site.playlist(links)}\r\n\r\n{links[0]}  # again\r\n"
    )
    command = ["fetch", tmp_path / "links.txt", "--out", tmp_path / "out", "--pause-seconds", 0, *OPTIONS]
    for videos in ("1 fetched", "1 here already"):
        site.log.clear()
        result = invoke(*command, "--preset", "paper")
        assert result.exit_code == 1
        for text in (
            videos,
            "(Walk short): not longer than 20 minutes",
            "(Walk cold): heatmap adds up to less than 10",
            "(Walk bare): no heatmap",
            "(Walk live): a live stream",
            "/watch/gone: ",
            "HTTP Error 404",
        ):
            assert text in result.stdout
        assert all(path.endswith("v=good") for path in site.asked("/media"))
    assert site.asked("/") == ["/list/all", "/watch/live", "/watch/gone"]
    assert "2 fetched, 1 here already" in invoke(*command).stdout
    site.add("bare")
    assert "1 fetched, 3 here already" in invoke(*command, "--recheck").stdout


def test_a_broken_download_leaves_no_video_and_goes_on_from_where_it_was(tmp_path, site, run):
    link, site.cut_after = site.add("a"), 20_000
    assert (len(run(link).failed), names(tmp_path / "out")) == (1, [])
    site.cut_after, site.log = None, []
    assert len(run(link).fetched) == 1
    [start] = [int(headers["Range"][6:-1]) for path, headers in site.log if "modest" in path]
    assert 10_000 < start <= 20_000
    assert not list((tmp_path / "out/.partial").iterdir())


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("modest.mp4", b"<html>Sign in", "a web page"),
        ("sound.m4a", b"<html>", "cannot be joined"),
        ("sound.m4a", 403, "403"),
    ],
)
def test_half_of_a_video_is_a_failure(tmp_path, site, run, file, content, reason):
    site.files[file] = content
    [failure] = run(site.add("a")).failed
    assert reason in failure.reason
    assert names(tmp_path / "out") == []


def test_cookies_pass_through_and_stay_out_of_the_info_file(tmp_path, site, run):
    (tmp_path / "c.txt").write_text(
        "# Netscape HTTP Cookie File\n127.0.0.1\tFALSE\t/\tFALSE\t0\tlogin\tsecret\n"
    )
    site.add("a", id="../../up")
    assert not run(f"{site.url}/watch/a", "--cookies", str(tmp_path / "c.txt")).failed
    assert {headers["Cookie"] for _, headers in site.log} == {"login=secret"}
    [written] = (tmp_path / "out").glob("*.info.json")
    assert "secret" not in written.read_text()
    assert "/media/" not in written.read_text()


def test_it_paces_itself_and_stops_when_turned_away(site, run, monkeypatch):
    monkeypatch.setattr(downloader.time, "sleep", (pauses := []).append)
    site.pages |= {f"/watch/{n}": 429 for n in range(9)}
    summary = run([f"{site.url}/watch/{n}" for n in range(9)], pause_seconds=7)
    assert len(site.log) == 3
    assert [7 <= pause <= 14 for pause in pauses] == [True] * 2
    assert "keeps turning us away" in summary.failed[-1].reason


def test_it_stops_when_only_the_media_is_refused(site, run):
    site.files["modest.mp4"] = 429
    run([site.add(f"v{n}") for n in range(9)])
    assert len(site.asked("/watch")) == 3


def test_yt_dlps_filters_and_limits_hold(site, run):
    links = [site.add("a", view_count=5), site.add("b"), site.add("c")]
    summary = run(links, "--match-filters", "view_count > 10", "--max-downloads", "1")
    assert ([one.title for one in summary.skipped], len(summary.fetched)) == (["Walk a"], 1)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.txt", "http://x/1\n-abcdefghij\n".encode("utf-16")),
        ("a.csv", b"Title;URL\r\nOne;http://x/1\r\nTwo;-abcdefghij\r\n"),
        ("a.csv", b'"http://x/1";One\n;\n-abcdefghij;'),
    ],
)
def test_files_of_links(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert gather_links([str(tmp_path / name)]) == ["http://x/1", "-abcdefghij"]
    (tmp_path / "b.txt").write_text("http://x/1\nmy walks")
    with pytest.raises(UsageError, match="line 2: 'my walks' is not a link"):
        gather_links([str(tmp_path / "b.txt")])


@pytest.mark.long
def test_make_goes_from_links_to_a_model_and_resumes(tmp_path, site):
    links = [site.add(f"v{n}", [n / 5, 0.5]) for n in range(5)] + [f"{site.url}/watch/gone"]
    for n in range(5):  # Copies of one video could not be held out from each other.
        frames = media.street(SECONDS, size=(160, 96), seed=n)
        site.pages[f"/media/modest.mp4?v=v{n}"] = media.write(tmp_path / f"{n}.mp4", frames).read_bytes()
    (tmp_path / "my links.txt").write_text("\n".join(links))
    fetching = f"--pause-seconds 0 --plugin-dirs {PLUGINS} --use-extractors Loopback"
    command = ["make", "--old-file=.venv/.installed-fetch", "model", f"LINKS={tmp_path}/my links.txt"]
    command += [f"OUT={tmp_path}/my study", f"FETCH={fetching}", f"BIN={os.path.dirname(sys.executable)}"]
    for expected in ("5 fetched", "nothing new to compute"):
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout
    assert load_model(tmp_path / "my study/model").card.held_out["videos"] == 5
