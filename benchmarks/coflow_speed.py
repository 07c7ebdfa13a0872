"""The simulator's CPU time under Aalo, against the plain-Python reference on the first coflows of FB2010."""

import argparse
import signal
import time
from functools import partial

from coflow_common import facebook_path
from coflow_reference import reference_ccts
from common import cpu_seconds, markdown
from coralq_emulation import Fabric, Trace, named_policy, read_trace, simulate
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES


def time_reference(trace: Trace, limit_s: float) -> tuple[float, float] | None:
    """Return its CPU time and its mean CCT, or None if it runs over the limit."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, limit_s)
    start = time.process_time()
    try:
        ccts_s = reference_ccts(trace, "sent", Fabric().link_bytes_per_s, AALO_THRESHOLDS_BYTES)
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start, sum(ccts_s) / len(ccts_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the reference's CPU limit for one slice")
    limit_s = parser.parse_args().seconds
    whole, aalo = read_trace(facebook_path()), named_policy("aalo")

    largest = None
    for count in range(1, len(whole.coflows) + 1):
        trace = Trace(whole.ports, whole.coflows[:count])
        if (measured := time_reference(trace, limit_s)) is None:
            break
        largest = (trace, *measured)
    if largest is None:
        parser.error("the reference finished no slice; give it more --seconds")
    trace, reference_s, mean_cct_s = largest

    rows = [["plain Python", str(len(trace.coflows)), f"{mean_cct_s:.4f}", f"{reference_s:.3g}", "1×"]]
    exact = Fabric(slack=0)
    for part, fabric in ((trace, exact), *((whole, each) for each in (exact, Fabric(), Fabric("coflowsim")))):
        run = partial(simulate, part, aalo, fabric)
        mean_cct_s, seconds = run().mean_cct_s, cpu_seconds(run)
        ratio = f"{reference_s / seconds:,.0f}×" if part is trace else ""
        name = f"{fabric.model}, slack {fabric.slack:g}"
        rows.append([name, str(len(part.coflows)), f"{mean_cct_s:.4f}", f"{seconds:.3g}", ratio])
    markdown(["Simulator", "Coflows", "Mean CCT (s)", "CPU (s)", "Speed"], rows)


if __name__ == "__main__":
    main()
