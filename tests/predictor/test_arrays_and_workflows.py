import importlib
from pathlib import Path

import numpy as np
import pytest

from coralq_predictor import Dcoral, Model, evaluate
from coralq_predictor.steps import step_of
from coralq_workloads import Event, Job, synthetic_log

MODEL = Model()
RUN = "3f2b8c1e-9a4d-4e7b-8c55-0d1e2f3a4b5c"
OTHER_RUN = "b7e1a0c4-11aa-4f00-9c3d-5e6f7a8b9c0d"


@pytest.fixture
def benchmark_named(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (
            (RUN, "rule_bowtie2_wildcards_A_1"),
            (OTHER_RUN, "rule_bowtie2"),
            (RUN, "rule_bowtie_wildcards_A_1"),
        ),
        (("nf-RNA_ALIGN_(liver (2))", ""), ("nf-RNA_ALIGN_(brain)", ""), ("nf-RNA_SORT_(brain)", "")),
        (("nf-pass_1_(3)", ""), ("nf-pass_1", ""), ("nf-pass_2_(3)", "")),
        (("snakejob.map.7.sh", ""), ("snakejob.map.81.sh", ""), ("snakejob.call.7.sh", "")),
        (("smk-map-sample=a", ""), ("smk-map-sample=b", ""), ("smk-call-sample=a", "")),
        (("cromwell_1a2b3c4d_map", ""), ("cromwell_deadbeef_map", ""), ("cromwell_1a2b3c4d_call", "")),
        (("stage1_007", ""), ("stage1_8", ""), ("stage2_007", "")),
        (("sim9", ""), ("sim9", ""), ("fit9", "")),
        (
            ("run-9f8e7d6c5b", "fit lr=0.1"),
            ("run-0a1b2c3d4e", "fit lr=high"),
            ("run-9f8e7d6c5b", "plot lr=0.1"),
        ),
    ],
)
def test_a_step_is_the_stable_part_of_the_name_and_comment(one, same, other):
    assert step_of(*same)[0] == step_of(*one)[0] != step_of(*other)[0]


def test_a_name_with_nothing_stable_is_no_step():
    assert step_of(RUN, "") == step_of("", "") == step_of("17_3", "") == ("", "")
    assert step_of("nf-QC_TRIM_liver", "")[1] == step_of("nf-QC_TRIM_(brain)", "")[1] == "QC_TRIM"
    assert step_of("align_liver", "")[1] == step_of("align_brain", "")[1] == "align"


@pytest.mark.parametrize("tool", ["snakemake", "nextflow", "numbered"])
def test_a_workflow_is_estimated_about_as_well_as_by_the_last_run_of_each_step(tool, benchmark_named):
    workflows = benchmark_named("workflows")
    log = workflows.workflow_log(tool, noise=0.15, runs=18, seed=1)
    assert evaluate(log, Dcoral(MODEL)).mae_s < 1.2 * evaluate(log, workflows.LastRunOfStep()).mae_s


@pytest.mark.parametrize("detail", [{"gpus": 4}, {"memory_mib": 65536.0}, {"qos": "debug"}, {"nodes": 2}])
def test_resources_tell_jobs_of_one_request_and_size_apart(detail):
    estimator, plain = Dcoral(MODEL), Job("", "ada", 0, 36_000, 8)
    for number, quick in enumerate(np.random.default_rng(0).random(80) < 0.5):
        job = plain._replace(job_id=str(number), submit_s=number * 20_000, **(detail if quick else {}))
        runtime_s = (600 if quick else 12_000) + number
        estimator.finished(job, job.submit_s + runtime_s, runtime_s, "completed")
    plain = plain._replace(submit_s=80 * 20_000)
    assert estimator.estimate(plain._replace(**detail)).estimate_s < 1200
    assert estimator.estimate(plain).estimate_s > 9000


@pytest.mark.parametrize("start", [False, True])
@pytest.mark.parametrize(("runtime_s", "request_s"), [(2, 86400), (600, 43200)])
def test_a_burst_does_not_inflate_its_own_bounds(runtime_s, request_s, start, benchmark_named):
    assert benchmark_named("array_estimates").growth_of_bound(runtime_s, request_s, start) <= 2


@pytest.mark.parametrize("array", [(2000, 5), (300, 3500)])
def test_an_array_leaves_other_users_coverage_alone(array, benchmark_named):
    coverage, log = benchmark_named("array_estimates").others_coverage, synthetic_log(2000)
    assert coverage(log, *array, before=1000) == pytest.approx(coverage(log, before=1000), abs=0.01)


def test_the_answer_leans_on_a_rule_that_has_lately_been_better():
    # Runtimes drift from job to job, by far less than a bin's width, while the request is far too long.
    estimator, errors = Dcoral(MODEL), []
    for number in range(120):
        job, runtime_s = Job(str(number), "ada", number * 1e5, 3e5, 1), 20_000 + 40 * number
        [answer] = estimator.process([Event("submitted", job.submit_s, job)])
        errors.append((answer.estimate_s - runtime_s, estimator.distribution(job).quantile(0.5) - runtime_s))
        estimator.finished(job, job.submit_s + runtime_s, runtime_s)
    leaning, network = np.abs(errors[-40:]).mean(0)
    assert leaning < 60 < 200 < network
