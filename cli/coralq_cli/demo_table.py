"""The demo in the terminal."""

from coralq_cli.fidelity_table import paragraph
from coralq_cli.output import print_table, say
from coralq_cli.range_cells import CELL, HEADERS, cells, spread
from coralq_studies.coflow.paired import PairedComparison
from coralq_studies.demo import CONTROL, LEARNED, ORACLE, Demo
from coralq_studies.ranges import SITE_FIGURES, SLOWDOWN, ranges_of
from coralq_studies.variants import SITE_AS_IT_IS

_FIGURES = [figure for figure in SITE_FIGURES if figure != "wide_mean_wait_s"]  # The site has too few.
_NAMES = {
    CONTROL: "priority by requests\n  (control)",
    LEARNED: "priority by DCORAL\n  (CoralQ)",
    ORACLE: "priority by true runtimes\n  (a bound)",
}
_ROLES = {
    "fair": "plain TCP",
    "aalo": "fixed thresholds",
    "mdrl": "DDPG's thresholds (CoralQ)",
    "learned": "a learned order (CoralQ)",
    "sebf": "knows the sizes",
}


def print_demo(demo: Demo, jobs: int) -> None:
    setting = (
        "A made-up Slurm site with fair share, 20 nodes, 16 GPUs, arrays, and bursts of jobs that fail "
        f"together. Each figure is the median over {len(demo.seeds)} logs of {jobs:,} jobs, with its range "
        "below. The logs are synthetic, so the figures say nothing about a real site."
    )
    say(f"\n{paragraph(setting)}\n")
    rows = [["the site as it is", *cells(ranges_of(demo.metrics[SITE_AS_IT_IS], _FIGURES), ranges=True)]]
    for variant, name in _NAMES.items():
        rows.append([name, *(spread(demo.ratio(variant, figure), CELL) for figure in _FIGURES)])
    print_table(["", *(HEADERS[figure] for figure in _FIGURES)], rows)
    legend = (
        "Slowdown is (wait + runtime) ÷ runtime, and light users are the half who used least. Against the "
        f"control, learning changes slowdown by {spread(demo.ratio(LEARNED, SLOWDOWN, CONTROL))}."
    )
    say(f"\n{paragraph(legend)}")


def print_coflow_demo(paired: PairedComparison) -> None:
    setting = (
        f"And which shuffle goes first? On {len(paired.traces)} made-up traces, of a kind that no policy "
        "trained on, with the standard error of each speed-up:"
    )
    say(f"\n{paragraph(setting)}\n")
    rows = [
        [name, _ROLES[name], f"{times_s.mean():.2f} s", str(paired.speedup(name))]
        for name, times_s in paired.mean_cct_s.items()
    ]
    print_table(["Policy", "", "Mean completion", f"Speed-up over {paired.baseline}"], rows, 2)
