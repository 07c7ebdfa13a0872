"""`python -m coralq_deploy.fast_timers SPEED ARGUMENT...` runs `coralq` with its timers SPEED times as fast.

libfaketime speeds up dates, but not Python's timers: with the monotonic clock faked, a timed wait never
ends, and without, `time.sleep` fails. So that clock stays real, and the timers are scaled here. The
time-outs of `subprocess` stay real too, as a command costs as much CPU time as ever.
"""

import runpy
import subprocess  # noqa: F401  It keeps the real `time.monotonic`.
import sys
import threading
import time


def speed_up(speed: float) -> None:
    real_monotonic, real_wait = time.monotonic, threading.Event.wait

    def wait(event: threading.Event, timeout: float | None = None) -> bool:
        return real_wait(event, timeout and timeout / speed)

    setattr(threading.Event, "wait", wait)  # noqa: B010
    setattr(time, "sleep", threading.Event().wait)  # noqa: B010
    time.monotonic = lambda: real_monotonic() * speed


if __name__ == "__main__":
    speed_up(float(sys.argv.pop(1)))
    runpy.run_module("coralq_cli", run_name="__main__")
