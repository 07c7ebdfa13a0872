"""How many later runs the limits of `coralq limits` would have cut short, and what they would have freed."""

import argparse

from common import EIGHT, load, markdown
from coralq_studies.limits.from_log import Backtest, Outcome, backtest


def cut(outcome: Outcome) -> str:
    share = f" ({outcome.cut_short / outcome.runs:.1%})" if outcome.runs else ""
    return f"{outcome.cut_short:,} of {outcome.runs:,}{share}"


def row(name: str, result: Backtest, outcome: Outcome) -> list[str]:
    return [
        name,
        cut(outcome),
        f"{outcome.cut_short / max(result.recurring_runs, 1):.2%}",
        f"{outcome.freed_s / result.requested_s:.1%}",
        f"{outcome.freed_processor_s / result.requested_processor_s:.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--first-halves", action="store_true", help="use the jobs that the rule was chosen on"
    )
    first_halves = parser.parse_args().first_halves
    tables: dict[str, list[list[str]]] = {
        "Suggested limits": [],
        "Suggested limits, never renewed": [],
        "Tight limits": [],
    }
    for name in EIGHT:
        log = load(name)
        log = log.head(len(log) // 2) if first_halves else log
        daily, once = backtest(log), backtest(log, renewed=False)
        cases = ((daily, daily.suggested), (once, once.suggested), (daily, daily.tight))
        for rows, case in zip(tables.values(), cases, strict=True):
            rows.append(row(name, *case))
    for title, rows in tables.items():
        headers = ["Runs cut short", "Of all recurring runs", "Requested time freed", "Processor time freed"]
        markdown([title, *headers], rows)


if __name__ == "__main__":
    main()
