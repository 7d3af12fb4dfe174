"""Follows deploy/Dockerfile without a Docker engine: each stage is a folder, and each RUN a chroot.

Debian's image is stood in for by debootstrap, and micromamba's by this machine's copy of that program.
"""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from tools.processes import ROOT

RELEASES = {"12": "bookworm", "13": "trixie"}
# As with Docker, the builder lends its name servers. It also lends its certificates, for a mirror's sake.
_LENT = {
    "/etc/hosts": "/etc/hosts",
    "/etc/resolv.conf": "/etc/resolv.conf",
    "/etc/builder.pem": os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile,
}
_NETWORK = dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT", "MAMBA_SSL_VERIFY"), "/etc/builder.pem") | {
    name: value for name, value in os.environ.items() if re.fullmatch(r"(?i)\w+_proxy|HF_HUB_\w+", name)
}


def read_stages():
    """Each stage's base and instructions, by name."""
    text = re.sub(r"(?m)^\s*#.*\n", "", (ROOT / "deploy/Dockerfile").read_text()).replace("\\\n", "")
    stages = {}
    for verb, rest in (line.split(maxsplit=1) for line in text.splitlines() if line):
        if verb == "FROM":
            base, _, name = rest.split()
            stages[name] = base, (steps := [])
        else:
            steps.append((verb, rest))
    return stages


def copy_context(folder):
    """What .dockerignore lets through."""
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    kept = [rule[1:] for rule in rules if rule.startswith("!")]
    dropped = [f"--exclude={rule[3:]}" for rule in rules if rule.startswith("**/")]
    folder.mkdir()
    packed = subprocess.check_output(["tar", "--create", *dropped, *kept], cwd=ROOT)
    subprocess.run(["tar", "--extract"], input=packed, cwd=folder, check=True)
    return folder


@dataclass(frozen=True)
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"})
    user: str = "0:0"
    workdir: str = "/"

    def command(self, arguments, *, env=None, volumes=None, read_only=False):
        """The command that runs `arguments` in the image. `volumes` maps its paths to this machine's."""
        mounts = []
        for path, source in (volumes or {}).items():
            (inside := Path(f"{self.root}{path}")).mkdir(parents=True, exist_ok=True)
            mounts.append(["--bind", source, inside])
        mounts = [
            ["--bind", "--options", "ro" if read_only else "rw", self.root, self.root],
            *(["--rbind", path, f"{self.root}{path}"] for path in ("/dev", "/proc", "/sys")),
            *mounts,
        ]
        settings = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        start = ["chroot", f"--userspec={self.user}", self.root, "env", "-i", "-C", self.workdir, *settings]
        script = [*(["mount", *mount] for mount in mounts), ["exec", *start, *arguments]]
        # In a mount namespace of its own, so that no mount outlives the command.
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, line)) for line in script)]

    def run(self, arguments, **options):
        done = subprocess.run(
            self.command(arguments, **options), capture_output=True, text=True, timeout=1800
        )
        assert done.returncode == 0, f"{arguments}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        return done.stdout


class Builder:
    def __init__(self, folder):
        self._folder, self._context = folder, copy_context(folder / "context")
        self._stages, self._built = read_stages(), {}

    def build(self, name):
        if name not in self._built:
            (root := self._folder / f"stage-{len(list(self._folder.iterdir()))}").mkdir()
            self._built[name] = (
                self._follow(root, *self._stages[name]) if name in self._stages else _pull(root, name)
            )
        return self._built[name]

    def _follow(self, root, base, steps):
        parent, arguments = self.build(base), {}
        subprocess.run(["cp", "--archive", f"{parent.root}/.", root], check=True)
        image = replace(parent, root=root)
        for verb, rest in steps:
            if verb in ("ENV", "ARG"):
                pairs = dict(word.split("=", 1) for word in shlex.split(Template(rest).substitute(image.env)))
                arguments |= pairs if verb == "ARG" else {}
                image = replace(image, env=image.env | pairs) if verb == "ENV" else image
            elif verb == "WORKDIR":
                os.makedirs(f"{root}{rest}", exist_ok=True)
                image = replace(image, workdir=rest)
            elif verb == "USER":
                image = replace(image, user=rest)
            elif verb == "COPY":
                self._copy(image, *rest.split())
            elif verb == "RUN":
                image.run(["sh", "-c", rest], env=_NETWORK | arguments)
            else:
                assert (verb, type(json.loads(rest))) == ("CMD", list)
        return image

    def _copy(self, image, *words):
        origin = self._context
        if words[0].startswith("--from="):
            origin, words = self.build(words[0].removeprefix("--from=")).root, words[1:]
        target = f"{image.root}{os.path.join(image.workdir, words[-1])}"
        for pattern in words[:-1]:
            sources = sorted(origin.glob(pattern.lstrip("/")))
            assert sources, f"there is no {pattern} to copy"
            for source in sources:
                os.makedirs(target if source.is_dir() else os.path.dirname(target), exist_ok=True)
                contents = f"{source}/." if source.is_dir() else source
                subprocess.run(["cp", "--archive", "--no-preserve=ownership", contents, target], check=True)


def _pull(root, reference):
    if reference.startswith("mambaorg/micromamba:"):
        (root / "bin").mkdir()
        shutil.copy(shutil.which("micromamba"), root / "bin")
    else:
        release = RELEASES[re.fullmatch(r"debian:(\d+)\.\d+-slim", reference)[1]]
        subprocess.run(["debootstrap", "--variant=minbase", release, root], check=True, capture_output=True)
        for path, source in _LENT.items():
            shutil.copyfile(source, f"{root}{path}")
    return Image(root)
