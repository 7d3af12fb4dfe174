"""Calls another deployment, and again if its replica is lost."""

import asyncio
from typing import Any

from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException

from clipgist.serving.refusals import ApiError

LOST_WORKER_ERRORS = (RayError, RayServeException)
_TRIES = 4
# Serve takes a moment to learn that a replica has died, or that one is only slow to answer.
_BACK_OFF_SECONDS = 0.5


class WorkerLostError(ApiError):
    """Each replica that was tried has died."""

    def __init__(self, *_: object) -> None:
        super().__init__("unavailable", "A worker was lost, and is being replaced. Try again shortly.")


async def call(method: Any, *args: object) -> Any:
    """Return the result of a handle's method. Cancelling this cancels the call.

    Raises:
        ApiError: The method returned one, or its replica was lost on every try.
    """
    for earlier_tries in range(_TRIES):
        if earlier_tries:
            await asyncio.sleep(earlier_tries * _BACK_OFF_SECONDS)
        response = None
        try:
            response = method.remote(*args)
            outcome = await response
        except asyncio.CancelledError:
            assert response is not None
            response.cancel()
            raise
        except LOST_WORKER_ERRORS as error:
            if isinstance(error, RayTaskError) and not isinstance(error.cause, LOST_WORKER_ERRORS):
                raise
            continue
        if isinstance(outcome, ApiError):
            # Raising `outcome` itself would make a cycle that keeps this frame and its upload alive.
            raise ApiError(outcome.code, outcome.detail)
        return outcome
    raise WorkerLostError
