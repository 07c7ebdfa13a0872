"""Small random logs, with many ties."""

from hypothesis import strategies as st

from coralq_workloads import Workload

PROCESSORS = 8
_DURATIONS = st.sampled_from([1, 30, 60, 90, 120, 300, 600, 4000])
_JOB = st.fixed_dictionaries(
    {
        "submit_s": st.integers(0, 20).map(lambda step: 30 * step),
        "runtime_s": _DURATIONS,
        "request_s": _DURATIONS,
        "processors": st.integers(1, PROCESSORS),
        "wait_s": st.sampled_from([0, 30, 500]),
        "user": st.sampled_from(["a", "b"]),
        "state": st.sampled_from(["completed", "failed"]),
    }
)


def workload_of(rows, processors=PROCESSORS):
    return Workload.from_table({key: [row[key] for row in rows] for key in rows[0]}, processors)


workloads = st.lists(_JOB, min_size=8, max_size=30).map(workload_of)


@st.composite
def workloads_with_estimates(draw):
    workload = draw(workloads)
    estimates = draw(st.lists(_DURATIONS, min_size=len(workload), max_size=len(workload)))
    return workload, [min(pair) for pair in zip(estimates, workload.jobs["request_s"], strict=True)]
