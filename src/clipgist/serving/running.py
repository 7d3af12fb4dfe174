"""Runs the Serve application on a private Ray until it is told to stop, for the `serve` command."""

import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import ray
from ray import serve

from clipgist.encoders import networks
from clipgist.errors import ClipgistError, UsageError
from clipgist.extraction.encoding import download_weights
from clipgist.messages import strerror
from clipgist.pipeline.cluster import embedded_ray
from clipgist.pipeline.failures import keep_logs
from clipgist.pipeline.ray_compat import INLINE_BYTES_VARIABLE, always_print_worker_lines
from clipgist.serving import proxy
from clipgist.serving.access import Access
from clipgist.serving.application import assemble, load_models, service_capacity
from clipgist.serving.jobs.store import JobStore
from clipgist.settings.serve import ServeSettings

# Ray's object store never gives memory back. So it is kept small, and pieces of bodies and clips bypass it.
_OBJECT_STORE_BYTES = 200 << 20
_DRAIN_SECONDS = 60
_ENVIRONMENT = proxy.ENVIRONMENT | {
    "PYTHONWARNINGS": "ignore:This API is deprecated",
    INLINE_BYTES_VARIABLE: str(4 << 20),
    # At its default of ten rounds a second, Serve's controller is the largest cost of an idle service.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",
}


@contextmanager
def running(settings: ServeSettings, note: Callable[[str], None]) -> Iterator[str]:
    """Run the service for the length of the block, and yield its URL.

    The API key, the models, the port and `--jobs` are checked before Ray starts. `note` is given messages
    for the user.
    """
    Access(settings.host, allow_anonymous=settings.allow_anonymous)
    models = load_models(settings.model)
    _check_port(settings.host, settings.port)
    jobs = JobStore.of(settings)
    if settings.jobs:
        jobs.check_writable()
    for model in models.values():
        for warning in model.card.warnings:
            note(f"Warning about {model.name}: {warning}")
    note(f"Starting, with {', '.join(models)}. Jobs are kept in {jobs.location}.")
    for model in models.values():
        download_weights(model.routed(networks.has_gpu).spec(), lambda _: None)
    with embedded_ray(_ENVIRONMENT, logs=True, object_store_bytes=_OBJECT_STORE_BYTES):
        always_print_worker_lines("request_id=")
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        quiet = {"log_level": "WARNING", "enable_access_log": False}
        try:
            serve.start(http_options={"host": settings.host, "port": settings.port}, logging_config=quiet)
            api = serve.run(assemble(settings, models, service_capacity()), name="clipgist")
        except (RuntimeError, ray.exceptions.RayError) as error:
            raise ClipgistError(
                f"the service could not start: {error}\nRay's logs are in {keep_logs()}"
            ) from error
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        try:
            yield f"http://{host}:{settings.port}"
        finally:
            note("Stopping, once the requests in flight are answered. Ctrl-C again stops at once.")
            with suppress(TimeoutError, ray.exceptions.RayError):
                api.drain.remote().result(timeout_s=_DRAIN_SECONDS)


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UsageError(
            f"cannot listen on {host}:{port}: {strerror(error)}. Choose another --port or --host"
        ) from error
