"""Replay's speed beside AccaSim's EASY on KTH, and on CEA-Curie, whose queues are long.

    pip install -e '.[benchmark]' && python benchmarks/replay_speed.py

Speeds are jobs per CPU second, with the log already read. AccaSim gets its log as a file, as it must.
"""

import collections
import collections.abc
import json
import logging
import shutil
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

from common import cpu_seconds, load, markdown
from coralq_backfill_sim import replay
from coralq_predictor import Dcoral, Model
from coralq_predictor.card import CARD_FILE, NETWORK_FILE
from coralq_workloads import Workload
from coralq_workloads.swf_format import FIELDS


def accasim_seconds(workload: Workload) -> float:
    """The machine is as many one-core nodes. Every output that can be turned off is."""
    vars(collections)["Mapping"] = collections.abc.Mapping  # AccaSim predates Python 3.10.
    from accasim.base.allocator_class import FirstFit
    from accasim.base.scheduler_class import EASYBackfilling
    from accasim.base.simulator_class import Simulator

    with tempfile.TemporaryDirectory() as folder:
        log, machine = Path(folder, "log.swf"), Path(folder, "machine.json")
        rows = pd.DataFrame(1, workload.jobs.index, list(FIELDS))  # AccaSim cannot take an unknown memory.
        for column in ("job_id", "submit_s", "request_s", "processors"):
            rows[column] = workload.jobs[column].astype(int)
        rows = rows.assign(runtime_s=workload.clipped_runtime_s.astype(int), allocated=rows["processors"])
        rows.to_csv(log, sep=" ", header=False, index=False)
        nodes = {"groups": {"node": {"core": 1, "mem": 10**9}}, "resources": {"node": workload.processors}}
        machine.write_text(json.dumps({"start_time": 0, "equivalence": {"processor": {"core": 1}}, **nodes}))
        logging.disable(logging.WARNING)
        simulator = Simulator(
            str(log),
            str(machine),
            EASYBackfilling(FirstFit()),
            RESULTS_FOLDER_PATH=folder,
            scheduling_output=False,
            statistics_output=False,
            show_statistics=False,
        )
        seconds = cpu_seconds(simulator.start_simulation, repeats=1)
    if simulator.dispatched_jobs != len(workload):
        sys.exit(f"AccaSim ran {simulator.dispatched_jobs} of {len(workload)} jobs, so it is no baseline.")
    return seconds


def uncompiled(model: Model) -> Model:
    """Without its plain weights, onnxruntime runs a model."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name in (CARD_FILE, NETWORK_FILE):
            shutil.copy(model.folder / name, folder)
        return Model(folder)


def main() -> None:
    kth, curie, model = load("KTH"), load("CEA-Curie"), Model()
    baseline = len(kth) / accasim_seconds(kth)
    rows = [["AccaSim, EASY", f"{baseline:,.0f}", "1.0×", "-"]]
    runs = [
        ("easy", "`request`", None),
        ("conservative", "`request`", None),
        ("easy", "`dcoral`", model),
        ("easy", "`dcoral` in onnxruntime", uncompiled(model)),
        ("boost", "`dcoral`", model),
    ]
    for policy, estimator, network in runs:

        def run(log: Workload, policy: str = policy, network: Model | None = network) -> None:
            replay(log, policy, Dcoral(network) if network else None)

        small = len(kth) / cpu_seconds(partial(run, kth), repeats=5)
        large = len(curie) / cpu_seconds(partial(run, curie), repeats=1)
        rows.append(
            [f"`{policy}`, {estimator}", f"{small:,.0f}", f"{small / baseline:,.1f}×", f"{large:,.0f}"]
        )
    markdown(["Jobs a second", "KTH", "Against AccaSim", "CEA-Curie"], rows)


if __name__ == "__main__":
    main()
