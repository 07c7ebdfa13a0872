"""The CPU time of the coflow simulator and of the Gymnasium environment, on FB2010."""

import statistics
from functools import partial

import numpy as np

from coflow_common import facebook_path
from common import cpu_seconds, markdown
from coralq_emulation import CoflowEnv, Fabric, Trace, named_policy, read_trace, simulate
from coralq_emulation.fabric import FABRIC_MODELS, LEARNING_SLACK
from coralq_emulation.policies import POLICY_NAMES
from coralq_emulation.reference import reference_ccts
from coralq_emulation.shipped import SHIPPED
from coralq_emulation.thresholds import AALO_THRESHOLDS_BYTES, THRESHOLDS
from coralq_emulation.tuned import load_tuned

REFERENCE_COFLOWS = 11  # The next one has 20,286 flows, on which the reference takes over a minute.


def against_reference(whole: Trace) -> None:
    part, aalo, exact = (
        Trace(whole.ports, whole.coflows[:REFERENCE_COFLOWS]),
        named_policy("aalo"),
        Fabric(slack=0),
    )
    reference = partial(reference_ccts, part, "sent", exact.link_bytes_per_s, AALO_THRESHOLDS_BYTES)
    reference_s, mean_cct_s = cpu_seconds(reference), statistics.mean(reference())
    rows = [["plain Python", str(REFERENCE_COFLOWS), f"{mean_cct_s:.3f}", f"{reference_s * 1000:,.1f}", "1×"]]
    for name, trace, fabric in (
        ("`physical`, `--slack 0`", part, exact),
        ("`physical`, `--slack 0`", whole, exact),
        ("`physical`", whole, Fabric()),
    ):
        run = partial(simulate, trace, aalo, fabric)
        mean_cct_s, seconds = run().mean_cct_s, cpu_seconds(run, 3 if trace is part else 1)
        speed = f"{reference_s / seconds:,.0f}×" if trace is part else ""
        rows.append([name, str(len(trace.coflows)), f"{mean_cct_s:.3f}", f"{seconds * 1000:,.1f}", speed])
    markdown(["Simulator of `aalo`", "Coflows", "Mean CCT (s)", "CPU (ms)", "Speed"], rows)


def episode_step_s(trace: Trace, model: str) -> float:
    """The mean step of an episode as training runs it, with its share of the reset."""
    centre = load_tuned(SHIPPED / "static.json").thresholds_bytes
    environment = CoflowEnv(trace, Fabric(model, slack=LEARNING_SLACK), reward="regret", centre_bytes=centre)

    def episode() -> int:
        environment.reset()
        steps = 1
        while not environment.step(np.zeros(THRESHOLDS, dtype=np.float32))[2]:
            steps += 1
        return steps

    return cpu_seconds(episode) / episode()


def costs(trace: Trace, model: str) -> dict[str, str]:
    runs_s = {
        name: cpu_seconds(partial(simulate, trace, named_policy(name), Fabric(model)), repeats=2)
        for name in POLICY_NAMES
    }
    column = {
        f"A run of `{name}`": f"{each:.2f} s ({each / runs_s['aalo']:.1f}× `aalo`)"
        for name, each in runs_s.items()
    }
    column["A step of `CoflowEnv`, as in training"] = f"{episode_step_s(trace, model) * 1000:.2f} ms"
    return column


def main() -> None:
    trace = read_trace(facebook_path())
    columns = [costs(trace, model) for model in FABRIC_MODELS]
    rows = [[work, *(column[work] for column in columns)] for work in columns[0]]
    markdown(["CPU time on FB2010", *(f"`{model}`" for model in FABRIC_MODELS)], rows)
    against_reference(trace)


if __name__ == "__main__":
    main()
