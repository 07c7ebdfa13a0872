"""What an experiment on the testbed measured."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from coralq_common.errors import option
from coralq_emulation.testbed.calibration import Calibration
from coralq_emulation.testbed.experiment import Series
from coralq_emulation.testbed.scaling import Scaling
from coralq_emulation.testbed.settings import PAYLOAD_BYTES, Settings
from coralq_studies.coflow.facts import TraceFacts, caveats

EMULATION_CAVEAT = (
    "The VM runs under software emulation. That shows that it works; its times are not meaningful."
)


class Platform(NamedTuple):
    qdisc: str
    kernel: str
    vm: str | None  # The accelerator: kvm, or tcg for software emulation.


@dataclass
class EmulationResults:
    """`file_name` is None for the built-in workload. The fields with defaults are filled in on the way."""

    file_name: str | None
    settings: Settings
    scaling: Scaling
    series: Sequence[Series] = ()
    trained: Sequence[str] = ()
    platform: Platform | None = None
    calibration: Calibration | None = None
    error: str | None = None
    interrupted: bool = False

    @property
    def name(self) -> str:
        return self.file_name or "the built-in workload"

    @property
    def measured(self) -> list[Series]:
        return [series for series in self.series if series.runs]

    def description(self) -> list[str]:
        scaling, settings = self.scaling, self.settings
        lines = [TraceFacts.of(self.file_name or "Built-in workload", scaling.original).describe() + "."]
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
                TraceFacts.of("As run", scaling.trace).describe() + ".",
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
                f"Lower {option('link_mbit')} or {option('hosts')}, or stop other work."
            )
        return None

    def caveats(self) -> list[str]:
        notes = [f"This experiment FAILED and is incomplete: {self.error}"] if self.error else []
        if self.platform and self.platform.vm == "tcg":
            notes.append(EMULATION_CAVEAT)
        elif cpu := self.cpu_caveat():
            notes.append(cpu)
        elif any(series.mean_cct_s > 2 * series.predicted.mean_cct_s for series in self.measured):
            notes.append(
                "Some runs took over twice the simulator's time. Either the flows are so small that latency "
                "and connections cost more than their bytes, or the machine was busy."
            )
        for series in self.series:
            if missed := sum(series.missed_steps):
                what = "order" if series.make().discipline == "order" else "thresholds"
                notes.append(
                    f"The daemon gave no {what} at {missed:,} or more steps of {series.name}, "
                    "which kept its last answer."
                )
        if self.file_name is None:
            notes.append(
                "The workload is synthetic, and the testbed's fixed thresholds were tuned on other seeds of "
                "it, so the figures say nothing about a real site."
            )
        notes += caveats(self.file_name is not None and self.scaling.original.synthetic, self.trained)
        tiny = sum(coflow.total_bytes < PAYLOAD_BYTES for coflow in self.scaling.trace.coflows)
        if tiny and self.scaling.scaled:
            notes.append(
                f"Scaling leaves {tiny:,} coflows smaller than a packet, so their CCT is mostly latency, "
                f"which the simulator lacks. A longer {option('duration_s')} leaves fewer."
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
            "runs": [_series_summary(series, series.name in self.trained) for series in self.measured],
        }


def _series_summary(series: Series, trained: bool) -> dict[str, Any]:
    means_s = [run.mean_cct_s for run in series.runs]
    return {
        "policy": series.name,
        "mean_cct_s": series.mean_cct_s,
        "p95_cct_s": series.p95_cct_s,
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
