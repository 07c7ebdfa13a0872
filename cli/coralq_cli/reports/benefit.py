"""The page that `coralq benefit --report` writes."""

from pathlib import Path

import matplotlib as mpl

from coralq_cli import benefit_table, fidelity_table
from coralq_cli.comparison_table import effect_rows
from coralq_cli.flag_names import with_flags
from coralq_cli.reports.page import image_uri, write_page
from coralq_cli.reports.replay import charts, timelines
from coralq_cli.reports.replay.look import STYLE
from coralq_cli.reports.replay.wording import share
from coralq_studies import Benefit

_MOST_PARTITIONS = 12


def write_report(benefit: Benefit, path: Path) -> None:
    workload, fidelity = benefit.without.workload, benefit.fidelity
    with mpl.rc_context(STYLE):
        moves = image_uri(charts.moves(benefit.without, benefit.with_coralq))
        over_time = fidelity.moving_mean and image_uri(
            timelines.moving_mean(workload, fidelity.moving_mean, benefit.fidelity_without.moving_mean)
        )
    write_page(
        path,
        "benefit.html",
        benefit=benefit,
        warnings=list(map(with_flags, benefit.provenance.notes)),
        answer=benefit_table.answer(benefit),
        scope=benefit_table.scope(benefit),
        figures=[benefit_table.FIGURE_HEADERS, *benefit_table.figure_rows(benefit)],
        groups=[benefit_table.GROUP_HEADERS, *effect_rows(benefit.effects, workload.unit)],
        fits=[fidelity_table.HEADERS, *fidelity_table.partition_rows(fidelity, _MOST_PARTITIONS)],
        remarks=[*fidelity_table.checks(fidelity), *benefit_table.remarks(benefit)],
        moves=moves,
        over_time=over_time,
        share=share,
    )
