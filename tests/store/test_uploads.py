"""Videos that go from a disk to a bucket, on a stand-in for Google Cloud Storage."""

import clipgist
from clipgist import storage
from clipgist.inputs.manifest import read_manifest
from tests.buckets import reaching
from tests.media import street, write
from tests.stores import rows
from tools.gcs import gcs_server


def test_an_upload_recomputes_nothing(tmp_path, inline):
    video = write(tmp_path / "a.mp4", street(2, size=(64, 48)))
    clipgist.extract(video, store := tmp_path / "store")
    with gcs_server() as env, reaching(env):
        storage.save("gs://bucket/videos/a.mp4", video.read_bytes())
        storage.save("gs://bucket/lists/all.csv", b"path\n../videos/a.mp4\n")
        assert read_manifest("gs://bucket/lists/all.csv") == [("gs://bucket/videos/a.mp4", None)]
        summary = clipgist.extract("gs://bucket/videos", store)
    assert (summary.ok, summary.new_clips) == (True, 0)
    assert rows(store, "videos", "video_id", "source") == [("a", "gs://bucket/videos/a.mp4")]
