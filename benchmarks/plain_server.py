"""The peer for the service: plain FastAPI, running the paper's recipe on each upload."""

import shutil
import tempfile

from fastapi import FastAPI, UploadFile

from benchmarks import peers

peers.plain_resnet()  # Each worker loads it before any request is timed.
app = FastAPI()


@app.get("/readyz")
def ready() -> dict:
    return {}


@app.post("/v1/score")
def score(file: UploadFile) -> dict:
    with tempfile.NamedTemporaryFile(suffix=".mp4") as copy:
        shutil.copyfileobj(file.file, copy)
        copy.flush()
        return {"clips": [{}] * peers.paper(copy.name)}
