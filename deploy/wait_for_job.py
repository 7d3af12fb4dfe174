"""Ends once a RayJob of this pod's namespace is complete. Usage: python wait_for_job.py NAME"""

import os
import sys
import time
from pathlib import Path

import requests

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def state_of(job: str, account: Path = ACCOUNT) -> str:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://{f'[{host}]' if ':' in host else host}:{port}"
    namespace, token = ((account / name).read_text().strip() for name in ("namespace", "token"))
    try:
        answer = requests.get(
            f"{server}/apis/ray.io/v1/namespaces/{namespace}/rayjobs/{job}",
            headers={"Authorization": f"Bearer {token}"},
            verify=str(account / "ca.crt"),
            timeout=30,
        )
        if not answer.ok:
            return f"unknown: {answer.json()['message']}"
        return str(answer.json().get("status", {}).get("jobDeploymentStatus") or "New")
    except requests.RequestException as error:
        return f"unknown: {error}"


if __name__ == "__main__":
    # A job that has failed is waited for too. If this ended, KubeRay would delete the pod and its log.
    while (state := state_of(sys.argv[1])) != "Complete":
        print(f"Waiting for the RayJob {sys.argv[1]} to complete. Its state is {state}", flush=True)
        time.sleep(15)
