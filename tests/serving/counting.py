"""Work for a decoder process that never ends, and shows in a file that it is going on."""

import time


def count_forever(path, tick):
    with open(path, "ab", buffering=0) as file:
        while True:
            file.write(b".")
            time.sleep(0.01)
            tick()
    yield
