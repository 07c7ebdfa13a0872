"""From logits to answers, in the order of events, learning from each end how good its answer was."""

import numpy as np
from numpy.typing import NDArray

from coralq_common.compiling import inner_kernel
from coralq_predictor import calibration, leaning
from coralq_predictor import distribution as summary
from coralq_predictor.distribution import Doubles
from coralq_predictor.history import USER_SEGMENTS
from coralq_predictor.segments import Record, Records
from coralq_workloads import timeline as line
from coralq_workloads.compiling import entry_kernel


@entry_kernel
def answer_events(
    logits: NDArray[np.float32],
    evidence: Records,
    log_edges: Doubles,
    jobs: Records,
    timeline: line.Timeline,
    first: int,
    stop: int,
    elapsed: float,
    sites: Records,
    users: Records,
    slots: NDArray[np.int64],
    receipts: Records,
    answers: line.Answers,
    summaries: Doubles,
) -> None:
    """Each submission and revision has a row of `logits` and `evidence`, and gets one of `summaries`.

    A job's answer and receipt are at `slots[row]`. `elapsed` is for a single question about a running job.
    """
    count, masses, site = 0, np.empty(len(log_edges)), sites[0]
    edges = log_edges.copy() if elapsed > 0 else log_edges
    for event in timeline[first:stop]:
        job, slot = jobs[event.row], slots[event.row]
        user, receipt = users[job.segment // USER_SEGMENTS], receipts[slot]
        if event.kind == line.SUBMITTED or event.kind == line.REVISED:
            out, known, level = summaries[count], evidence[count], calibration.level(site, user)
            summary.summarise(logits[count], edges, job.request, elapsed, level, masses, out)
            _sharpen(edges, job.request, elapsed, known.usual, out)
            network = out[summary.MEDIAN]
            _lean(masses, edges, job.request, elapsed, user, known, out)
            if site.quantile >= 0.5:
                out[summary.UPPER] = max(out[summary.UPPER], out[summary.MEDIAN])
            answers[slot, line.ESTIMATE] = out[summary.MEDIAN]
            answers[slot, line.UPPER] = out[summary.UPPER]
            answers[slot, line.RANK] = out[summary.RANK]
            answers[slot, line.LIKELIEST_CLASS] = out[summary.FIRST_CLASS :].argmax()
            count += 1
            if event.kind == line.SUBMITTED:
                calibration.count_submission(user, job.submit, receipt)
                receipt.upper, receipt.network = out[summary.UPPER], network
                for rule in range(leaning.RULE_COUNT):
                    receipt.rules[rule] = _answer_of(rule, job.request, known, network)
        elif event.kind == line.FINISHED and job.runtime > 0 and receipt.upper > 0:
            calibration.calibrate(site, user, receipt, min(job.runtime, job.request))
            leaning.score_rules(user, receipt, min(job.runtime, job.request))


@inner_kernel
def _sharpen(log_edges: Doubles, request: float, elapsed: float, usual: float, out: Doubles) -> None:
    """The bins of short runtimes are wide. Within one, the closest jobs know better than interpolation."""
    if usual > elapsed and summary.in_one_bin(log_edges, request, usual, out[summary.MEDIAN]):
        out[summary.MEDIAN] = min(np.ceil(usual), request)


@inner_kernel
def _lean(
    masses: Doubles,
    log_edges: Doubles,
    request: float,
    elapsed: float,
    user: Record,
    known: Record,
    out: Doubles,
) -> None:
    rule, reach = leaning.leading_rule(user)
    median = out[summary.MEDIAN]
    wanted = _answer_of(rule, request, known, median)
    if reach > 0 and wanted > elapsed:
        low = min(summary.quantile(masses, log_edges, request, 0.5 - reach), median)
        high = max(summary.quantile(masses, log_edges, request, 0.5 + reach), median)
        out[summary.MEDIAN] = estimate = min(max(np.ceil(wanted), low), high)
        floor = max(summary.SHORTEST_RANK_S, elapsed)
        out[summary.RANK] = min(np.ceil(max(out[summary.RANK] * estimate / median, floor)), request)


@inner_kernel
def _answer_of(rule: int, request: float, known: Record, network: float) -> float:
    if rule == leaning.REQUEST:
        return request
    if not known.usual:  # With no finished job to go by, a rule has no opinion to be judged on.
        return network
    return float(known.last_similar if rule == leaning.LAST_SIMILAR else known.last_closest)
