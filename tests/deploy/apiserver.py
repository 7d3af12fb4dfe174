"""A real kube-apiserver and its etcd, on loopback. There is no node, so no pod runs."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import psutil
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tools.processes import free_port, wait_for


class ApiServer:
    def __init__(self, folder):
        self.port, self.token, self.folder = free_port(), secrets.token_hex(16), folder
        self.certificate = folder / "certificates/apiserver.crt"
        config = {
            "clusters": [
                {
                    "name": "test",
                    "cluster": {
                        "server": f"https://127.0.0.1:{self.port}",
                        "certificate-authority": str(self.certificate),
                    },
                }
            ],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.env = os.environ | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def kubectl(self, *arguments, input=None):
        """Gives the exit status, and all that was printed."""
        done = subprocess.run(
            ["kubectl", *map(str, arguments)],
            input=input,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        return done.returncode, done.stdout

    def send(self, verb, items, *options):
        """An unknown field or a warning is an error. kubectl would check a List itself, so this is none."""
        listed = "\n".join(map(json.dumps, items))
        return self.kubectl(
            verb, "--filename=-", "--validate=strict", "--warnings-as-errors", *options, input=listed
        )


@contextmanager
def api_server(folder):
    server = ApiServer(folder)
    (folder / "tokens.csv").write_text(f"{server.token},admin,1,system:masters\n")
    (key := folder / "accounts.pem").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    options = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": server.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "cert-dir": server.certificate.parent,
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
        },
    }
    with ExitStack() as stack:
        log, started = stack.enter_context((folder / "log").open("w")), []
        for program, settings in options.items():
            command = [program, *(f"--{name}={value}" for name, value in settings.items())]
            started.append(stack.enter_context(psutil.Popen(command, stdout=log, stderr=log)))
            stack.callback(started[-1].kill)

        def is_ready():
            assert all(process.poll() is None for process in started), (folder / "log").read_text()
            return server.kubectl("get", "--raw=/readyz")[0] == 0

        wait_for(is_ready, every=0.5)
        yield server
