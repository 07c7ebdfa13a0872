"""The sweep's one table: a row for each run, with its labels and then its figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from coralq_cli.sweep.cell import Cell

_CAVEATS = ("synthetic", "trained_on_log")
_COMPARED = ("mean_wait_s", "p99_wait_s", "max_wait_s", "light_users_mean_wait_s", "mean_bounded_slowdown")
_FIT = {"fidelity": "verdict", "forecast": "forecast", "fidelity_log_error": "log_error"}


def rows_of(cells: Sequence[Cell]) -> list[dict[str, Any]]:
    rows = []
    for cell in cells:
        head = {"cell": cell.folder.name, "status": "done" if cell.finished else "failed", **cell.labels}
        if cell.finished:
            rows += [head | _scalars(figures) | head for figures in _figures(cell)]
        else:
            rows.append(head | {"error": cell.error_file.read_text(encoding="utf-8")})
    return rows


def _figures(cell: Cell) -> Iterator[dict[str, Any]]:
    for output in cell.outputs():
        caveats = {key: output[key] for key in _CAVEATS if key in output}
        if "runs" in output:
            caveats |= {name: output["fidelity"][key] for name, key in _FIT.items() if "fidelity" in output}
            run = next(each for each in output["runs"] if each["policy"] == cell.labels["policy"])
            caveats |= _beside_the_site(run, output) if output.get("site") else {}
            yield {key: run[key] for key in run if not key.startswith("normalised_")} | caveats
        elif "estimators" in output:
            yield {"evaluated_on": output["log"], **output["estimators"]["dcoral"], **caveats}
        elif cell.labels["kind"] == "coflow_train":
            yield {key: value for key, value in output.items() if key != "model"}


def _beside_the_site(run: dict[str, Any], output: dict[str, Any]) -> dict[str, Any]:
    """What a what-if's row needs to be read by itself."""
    return {f"baseline_{key}": output["baseline"][key] for key in _COMPARED} | {
        "recorded_mean_wait_s": output["fidelity"]["recorded_mean_wait_s"],
        "jobs_left_out": sum(each["jobs"] for each in run["left_out"]),
        "notes": " ".join(output["notes"]),
    }


def _scalars(figures: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in figures.items() if not isinstance(value, list | dict)}
