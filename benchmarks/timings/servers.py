"""Starts the servers that a group of rows needs, each on first use."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from benchmarks.timings.inputs import Inputs
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY
from tools.processes import Cluster
from tools.s3 import s3_server
from tools.service import Service, serve


class Servers(ExitStack):
    """They all stop when this is left. One that fails to start is not tried again."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._inputs = inputs
        self._started: dict[str, Any] = {}

    def service(self) -> Service:
        def start() -> AbstractContextManager:
            trained = f"ridge={self._inputs.ridge()}", f"network={self._inputs.network()}"
            return serve("--model", HIGHLIGHTS, MEMORABILITY, *trained)

        return self._once("the service", start)

    def browser(self) -> Any:
        from tests.browser import open_page

        return self._once("the browser", open_page)

    def cluster(self) -> Cluster:
        return self._once("the cluster", lambda: Cluster(dashboard=True))

    def bucket(self) -> str:
        """Point this process and its children at a local S3 server, and return the bucket's address."""

        @contextmanager
        def start() -> Iterator[str]:
            (folder := self._inputs.new()).mkdir()
            with s3_server(folder) as (_, environment), patch.dict(os.environ, environment):
                time.sleep(15)  # For this long after its start, SeaweedFS holds writes back.
                yield "s3://bucket"

        return self._once("the S3 server", start)

    def _once(self, name: str, start: Callable[[], AbstractContextManager]) -> Any:
        if name not in self._started:
            self._started[name] = None
            self._started[name] = self.enter_context(start())
        if self._started[name] is None:
            raise RuntimeError(f"{name} did not start; an earlier row's error says why")
        return self._started[name]
