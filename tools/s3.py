"""A real S3 server on loopback: SeaweedFS."""

import json
import subprocess
from contextlib import contextmanager

import psutil
from pyarrow import fs

from tools.processes import family, free_port, is_listening, kill, wait_for


@contextmanager
def s3_server(folder):
    """Gives a file system that has an empty `bucket`, and the environment that reaches it."""
    credentials = [{"accessKey": "key", "secretKey": "secret"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = [
        *(
            "weed",
            "server",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ),
        *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.peers=none"),
        *("-master.volumeSizeLimitMB=100", "-volume.max=50", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
    }
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(ports["s3.port"]))
            system = fs.S3FileSystem(
                endpoint_override=environment["AWS_ENDPOINT_URL"],
                region="us-east-1",
                access_key="key",
                secret_key="secret",
                allow_bucket_creation=True,
            )
            system.create_dir("bucket")
            yield system, environment
        finally:
            kill(family(server))
