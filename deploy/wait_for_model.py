"""Ends once there is a model at a location. Usage: python wait_for_model.py MODEL

KubeRay deploys a Serve config once, so a service that started before its model would stay failed.
"""

import sys
import time

from clipgist import storage
from clipgist.messages import strerror
from clipgist.models.folder import CARD
from clipgist.settings.builtin import PREFIX


def obstacle(model: str) -> str | None:
    """The card is the last of a model to be written."""
    if model.startswith(PREFIX):
        return None
    try:
        return None if storage.stat(f"{storage.absolute(model)}/{CARD}") else f"it has no {CARD} yet"
    except OSError as error:
        return strerror(error)


if __name__ == "__main__":
    while reason := obstacle(sys.argv[1]):
        print(f"Waiting for the model {sys.argv[1]}: {reason}", flush=True)
        time.sleep(10)
