"""What `coralq coflow emulate` measured, as sentences, tables and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from coralq_cli.coflow.comparison import training_caveats
from coralq_cli.coflow.tables import Table, format_size, print_tables
from coralq_cli.coflow.trace_facts import describe_trace, synthetic_caveats
from coralq_cli.output import say
from coralq_emulation.testbed.calibration import Calibration
from coralq_emulation.testbed.experiment import Series
from coralq_emulation.testbed.scaling import Scaling
from coralq_emulation.testbed.session import Measurement
from coralq_emulation.testbed.settings import PAYLOAD_BYTES, Settings
from coralq_emulation.thresholds import QUEUES, THRESHOLDS
from coralq_emulation.units import MB

EMULATION_CAVEAT = (
    "The VM runs under software emulation. That shows that it works; its times are not meaningful."
)


class Platform(NamedTuple):
    qdisc: str
    kernel: str
    vm: str | None  # The accelerator: kvm, or tcg for software emulation.


def mean_cct_s(series: Series) -> float:
    """The median, over the runs, of the mean over the coflows."""
    return median(run.mean_cct_s for run in series.runs)


def middle_run(series: Series) -> Measurement:
    return sorted(series.runs, key=lambda run: run.mean_cct_s)[(len(series.runs) - 1) // 2]


@dataclass
class Results:
    """`file_name` is None for the built-in workload. The fields with defaults are filled in on the way."""

    file_name: str | None
    settings: Settings
    scaling: Scaling
    series: Sequence[Series] = ()
    trained: Sequence[str] = ()
    platform: Platform | None = None
    calibration: Calibration | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        return self.file_name or "the built-in workload"

    @property
    def measured(self) -> list[Series]:
        return [series for series in self.series if series.runs]

    def description(self) -> list[str]:
        scaling, settings = self.scaling, self.settings
        lines = [describe_trace(self.file_name or "Built-in workload", scaling.original) + "."]
        if scaling.original.ports > settings.hosts:
            lines.append(f"Folded: port p is on host p mod {settings.hosts}.")
        if scaling.moved_flows:
            lines.append(
                f"{scaling.moved_flows:,} flows would stay within a host, so the next host sends them."
            )
        if scaling.scaled:
            lines += [
                f"Scaled at the same load: sizes and thresholds × {scaling.size_factor:.3g}, "
                f"times × {scaling.time_factor:.3g}.",
                describe_trace("As run", scaling.trace) + ".",
            ]
        step_s = scaling.fabric.step_s
        return [
            *lines,
            f"Testbed: {settings.hosts} hosts at {settings.link_mbit:g} Mbit/s, a step of {step_s:.3g} s.",
        ]

    def calibration_line(self) -> str:
        assert self.platform and self.calibration
        place = {None: "", "kvm": " in a KVM guest", "tcg": " in an emulated guest"}[self.platform.vm]
        return (
            f"Calibration, with {self.platform.qdisc} on Linux {self.platform.kernel}{place}: a lone "
            f"transfer reaches {self.calibration.lone_link_share:.0%} of the link rate (headers leave 96%), "
            f"and all hosts at once {self.calibration.loaded_efficiency:.0%} of the ideal."
        )

    def cpu_caveat(self) -> str | None:
        if self.calibration and self.calibration.cpu_bound:
            return (
                "The CPU, not the link, is the limit here, so the times are too long. "
                "Lower --link-mbit or --hosts, or stop other work."
            )
        return None

    def caveats(self) -> list[str]:
        notes = [f"This experiment FAILED and is incomplete: {self.error}"] if self.error else []
        if self.platform and self.platform.vm == "tcg":
            notes.append(EMULATION_CAVEAT)
        elif cpu := self.cpu_caveat():
            notes.append(cpu)
        elif any(mean_cct_s(series) > 2 * series.predicted.mean_cct_s for series in self.measured):
            notes.append(
                "Some runs took over twice the simulator's time. Either the flows are so small that latency "
                "and connections cost more than their bytes, or the machine was busy."
            )
        for series in self.series:
            if missed := sum(series.missed_steps):
                notes.append(
                    f"The daemon gave no thresholds at {missed:,} or more steps of {series.policy.name}, "
                    "which kept the last ones."
                )
        if self.file_name is None:
            notes.append(
                "The workload is synthetic, and the testbed's shipped policies learned from other seeds of "
                "it, so the figures say nothing about a real site."
            )
        else:
            notes += synthetic_caveats(self.scaling.original)
        notes += training_caveats(self.trained)
        tiny = sum(coflow.total_bytes < PAYLOAD_BYTES for coflow in self.scaling.trace.coflows)
        if tiny and self.scaling.scaled:
            notes.append(
                f"Scaling leaves {tiny:,} coflows smaller than a packet, so their CCT is mostly latency, "
                "which the simulator lacks. A longer --duration leaves fewer."
            )
        return notes

    def summary(self) -> dict[str, Any]:
        scaling, calibration = self.scaling, self.calibration
        return {
            "status": "failed" if self.error else "ok",
            "error": self.error,
            "trace": self.file_name,
            "synthetic": self.scaling.original.synthetic,
            "notes": self.caveats(),
            "hosts": self.settings.hosts,
            "link_mbit_per_s": self.settings.link_mbit,
            "step_s": scaling.fabric.step_s,
            **(self.platform._asdict() if self.platform else dict.fromkeys(Platform._fields)),
            "scaling": {
                "ports": scaling.original.ports,
                "size_factor": scaling.size_factor,
                "time_factor": scaling.time_factor,
                "moved_flows": scaling.moved_flows,
            },
            "calibration": calibration and {**asdict(calibration), "cpu_bound": calibration.cpu_bound},
            "total_bytes": scaling.trace.total_bytes,
            "coflows": [
                {"id": c.id, "arrival_s": c.arrival_s, "width": c.width, "total_bytes": c.total_bytes}
                for c in scaling.trace.coflows
            ],
            "runs": [_series_summary(series, series.policy.name in self.trained) for series in self.measured],
        }

    def overall_table(self) -> Table:
        rows = []
        for series in self.measured:
            means_s, predicted_s = [run.mean_cct_s for run in series.runs], series.predicted.mean_cct_s
            rows.append(
                [
                    series.policy.name,
                    str(len(means_s)),
                    f"{mean_cct_s(series):.3f}",
                    f"{min(means_s):.3f}–{max(means_s):.3f}",
                    f"{median(run.p95_cct_s for run in series.runs):.3f}",
                    f"{mean_cct_s(self.measured[0]) / mean_cct_s(series):.2f}×",
                    f"{predicted_s:.3f}",
                    f"{predicted_s / mean_cct_s(series) - 1:+.0%}",
                ]
            )
        speedup = f"Speed-up over {self.measured[0].policy.name}"
        return Table(
            ["Policy", "Runs", "Mean CCT (s)", "Range", "p95 (s)", speedup, "Simulated", "Its error"], rows
        )

    def bands_table(self, *, at_switch: bool = False) -> Table:
        rows = []
        for series in self.measured:
            run = middle_run(series)
            sent = run.switch_bytes if at_switch else run.host_bytes
            rows.append([run.policy, *(f"{size / MB:,.2f}" if size else "-" for size in sent)])
        title = "MB from the switch" if at_switch else "MB from the hosts"
        return Table([title, "ACKs", *(f"Q{queue}" for queue in range(QUEUES))], rows)

    def thresholds_table(self) -> Table:
        rows = []
        for run in map(middle_run, self.measured):
            if changes := run.threshold_changes:
                columns = zip(*(change.thresholds_bytes for change in changes), strict=False)
                cells = [format_size(median(column)) for column in columns]
                rows.append([run.policy, str(len(changes) - 1), *cells, *["-"] * (THRESHOLDS - len(cells))])
        return Table(["Median threshold", "Changes", *(f"to Q{queue}" for queue in range(1, QUEUES))], rows)

    def coflows_table(self) -> Table:
        """Each coflow's median CCT over the runs, and the simulator's beside it."""
        medians_s = [np.median([run.cct_s for run in series.runs], axis=0) for series in self.measured]
        rows = [
            [
                str(coflow.id),
                f"{coflow.arrival_s:.3f}",
                str(coflow.width),
                format_size(coflow.total_bytes),
                *(
                    f"{cct_s[index]:.3f} ({series.predicted.cct_s[index]:.3f})"
                    for series, cct_s in zip(self.measured, medians_s, strict=True)
                ),
            ]
            for index, coflow in enumerate(self.scaling.trace.coflows)
        ]
        return Table(
            ["Coflow", "Arrival (s)", "Flows", "Size", *(s.policy.name for s in self.measured)], rows
        )

    def cct_csv(self) -> str:
        lines = ["policy,repeat,coflow_id,arrival_s,width,total_bytes,cct_s,simulated_cct_s"]
        facts = [f"{c.id},{c.arrival_s:.9g},{c.width},{c.total_bytes}" for c in self.scaling.trace.coflows]
        for series in self.measured:
            for repeat, run in enumerate(series.runs, start=1):
                rows = zip(facts, run.cct_s, series.predicted.cct_s, strict=True)
                lines += [
                    f"{run.policy},{repeat},{fact},{real:.6f},{ideal:.6f}" for fact, real, ideal in rows
                ]
        return "\n".join(lines) + "\n"

    def print(self) -> None:
        if not self.measured:
            return
        say("")
        print_tables([self.overall_table(), self.bands_table(), self.thresholds_table()])
        say("Times are medians over the runs. In each run listed, every byte arrived.")
        for caveat in self.caveats():
            say(caveat)


def _series_summary(series: Series, trained: bool) -> dict[str, Any]:
    means_s = [run.mean_cct_s for run in series.runs]
    return {
        "policy": series.policy.name,
        "mean_cct_s": mean_cct_s(series),
        "p95_cct_s": median(run.p95_cct_s for run in series.runs),
        "min_mean_cct_s": min(means_s),
        "max_mean_cct_s": max(means_s),
        "trained_on_trace": trained,
        "simulated": {
            "mean_cct_s": series.predicted.mean_cct_s,
            "p95_cct_s": series.predicted.p95_cct_s,
            "cct_s": series.predicted.cct_s.tolist(),
        },
        "repeats": [
            {
                "mean_cct_s": run.mean_cct_s,
                "p95_cct_s": run.p95_cct_s,
                "cct_s": run.cct_s.tolist(),
                "received_bytes": run.received_bytes,
                "host_band_bytes": run.host_bytes,
                "switch_band_bytes": run.switch_bytes,
                "dropped_packets": run.dropped_packets,
                "missed_steps": missed_steps,
                "threshold_changes": [change._asdict() for change in run.threshold_changes],
                "queue_changes": [change._asdict() for change in run.queue_changes],
            }
            for run, missed_steps in zip(series.runs, series.missed_steps, strict=True)
        ],
    }
