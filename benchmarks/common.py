"""What the benchmarks share: the public logs, and how results are timed and printed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import coralq_workloads

DATA = Path(os.environ.get("CORALQ_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
LOGS = {
    "KTH": "swf/KTH-SP2-1996-2.1-cln.swf.gz",
    "CTC": "swf/CTC-SP2-1996-3.1-cln.swf.gz",
    "SDSC-BLUE": "swf/SDSC-BLUE-2000-4.2-cln.swf.gz",
    "HPC2N": "swf/HPC2N-2002-2.2-cln.swf.gz",
    "LANL-CM5": "swf/LANL-CM5-1994-4.1-cln.swf.gz",
    "Mira": "tables/mira-2018.csv.gz",
    "Lonestar6": "modern/lonestar6-a100.tsv.gz",
    "Theta": "modern/theta-2023.csv.gz",
    "CEA-Curie": "swf/CEA-Curie-2011-2.1-cln.swf.gz",
}
SIX, EIGHT = tuple(LOGS)[:6], tuple(LOGS)[:8]
_CREDITS = {  # Of the logs whose files name nobody.
    "Lonestar6": "Texas Advanced Computing Center, through the Mirage project (zhaozhang/Mirage, CC BY 4.0)",
    "Theta": "Argonne Leadership Computing Facility, as processed by the Lumos project (DIR-LAB/lumos)",
}


def log_path(name: str) -> Path:
    path = DATA / LOGS[name]
    if not path.exists():
        sys.exit(f"Skipped: {path} is absent. Point CORALQ_DATA at the public logs.")
    return path


def load(name: str) -> "coralq_workloads.Workload":
    log = coralq_workloads.read_log(log_path(name), size="nodes" if name == "Lonestar6" else None)
    return replace(log, credit=_CREDITS.get(name, log.credit))


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of a few runs, which leaves out compilation and most of a busy machine's noise."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def cost_of(*arguments: str) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of Python with these arguments."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def markdown(headers: list[str], rows: list[list[str]]) -> None:
    for cells in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)
