"""Runs the benchmarks, and puts what they measure into the docs.

    python benchmarks/figures.py [NAME]...

A table that a script prints replaces the table in docs/ with the same header row. With NAMEs, only the
scripts whose command holds one of them run. The timed scripts come first, and want a quiet machine.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

from coralq_common.files import atomic_path

HERE = Path(__file__).parent
SCRIPTS = (
    "replay_speed.py",
    "slurm_speed.py",
    "costs.py",
    "read_logs.py",
    "daemon_calls.py",
    "daemon_history.py",
    "store_upkeep.py",
    "array_costs.py",
    "hook_sbatch.py",
    "controller_load.py",
    "long_queue.py",
    "forecast_speed.py",
    "benefit_on_slurm.py",
    "testbed.py built-in",
    "testbed.py facebook",
    "coflow_speed.py",
    "against_pyss.py",
    "report_picture.py",
    "testbed_policies.py",
    *(f"coflow_policies.py {part}" for part in ("facebook", "coflowsim", "light-tail", "unseen")),
    *(f"coflow_kinds.py {policy}" for policy in ("mdrl", "learned")),
    *(f"coflow_training.py {part}" for part in ("cost", "seeds", "paper", "light-tail")),
    "poster_table.py",
    "limit_advice.py",
    "slurm_fidelity.py",
    "slurm_inference.py",
    "fair_share.py",
    "demo_statistics.py",
    "start_forecasts.py",
    "unseen_sites.py",
    "first_days.py",
    "workflows.py",
    "array_estimates.py",
)
_TABLE = re.compile(r"^(\|.*\|)\n\|[-| ]+\|\n(?:\|.*\|\n)*", re.MULTILINE)


def place_tables(output: str, pages: list[Path]) -> list[str]:
    """Write each table of `output` over its namesake, and return what went wrong."""
    problems = []
    for table in _TABLE.finditer(output):
        texts = {page: page.read_text(encoding="utf-8") for page in pages}
        places = [(page, old) for page in pages for old in _TABLE.finditer(texts[page]) if old[1] == table[1]]
        if len(places) != 1:
            problems.append(f"{len(places)} tables in the docs have the header {table[1]}")
            continue
        [(page, old)] = places
        with atomic_path(page) as scratch:
            text = texts[page][: old.start()] + table[0] + texts[page][old.end() :]
            scratch.write_text(text, encoding="utf-8")
    return problems


def main() -> None:
    chosen = [script for script in SCRIPTS if any(name in script for name in sys.argv[1:] or [""])]
    if not chosen:
        sys.exit(f"No script has such a name. Choose from: {', '.join(SCRIPTS)}")
    pages, problems = sorted((HERE.parent / "docs").glob("*.md")), []
    for script in chosen:
        name, *arguments = script.split()
        began = time.monotonic()
        done = subprocess.run([sys.executable, HERE / name, *arguments], stdout=subprocess.PIPE, text=True)
        print(f"{script} ({time.monotonic() - began:.0f} s)\n\n{done.stdout}", flush=True)
        found = [f"it exited with {done.returncode}"] if done.returncode else place_tables(done.stdout, pages)
        problems += [f"{script}: {problem}" for problem in found]
    if problems:
        sys.exit("\n".join(problems))
    print("The tables are up to date. Check the README's headline figures and the prose against `git diff`.")


if __name__ == "__main__":
    main()
