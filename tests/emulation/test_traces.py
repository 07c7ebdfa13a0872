import gzip

import numpy as np
import pytest

from coralq_emulation import Coflow, Trace, format_trace, heavy_tailed_trace, perturbed_trace, read_trace
from coralq_emulation.traces import text
from coralq_emulation.traces.bins import bin_of, bin_table
from coralq_emulation.traces.generate import light_tail_trace, skewed_trace
from coralq_emulation.traces.reshape import (
    offered_load,
    scaled_trace,
    shifted_trace,
    trace_at_load,
    trace_on_ports,
)
from coralq_emulation.traces.traffic import KINDS, family_trace, traffic_trace
from coralq_emulation.units import MB
from coralq_workloads import CoralQError

TEXT = "4 2\n1 0 2 0 1 2 2:5.0 3:0.0\n2 1500.5 2 1 3 1 0=0.25+1e+1\n"


def read(tmp_path, content, warn=None):
    path = tmp_path / "trace.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(path, warn)


def test_plain_flows_round_up_to_whole_megabytes_and_listed_flows_are_exact(tmp_path):
    warnings = []
    first, second = read(tmp_path, TEXT, warnings.append).coflows
    assert (first.flow_bytes / MB).tolist() == [[3, 3], [1, 1]]
    assert (second.flow_bytes / MB).tolist() == [[0.25, 10]]
    assert (second.id, second.arrival_s, second.mappers.tolist()) == (2, 1.5005, [1, 3])
    assert "turns 15.25 MB into 18.25 MB" in warnings[0]


def test_one_coflow_may_have_both_kinds_of_reducer(tmp_path):
    (coflow,) = read(tmp_path, "4 1\n1 0 2 0 1 2 2:4 3=0+0.5\n").coflows
    assert (coflow.flow_bytes / MB).tolist() == [[2, 2], [0, 0.5]]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace(" ", " \t").replace("\n", "  # a comment\n\n"),
        gzip.compress(TEXT.encode(), mtime=0),
        "\n".join(TEXT.splitlines()[line] for line in (0, 2, 1)),
    ],
    ids=["windows", "utf-16", "loose", "gzip", "unsorted"],
)
def test_other_spellings_give_the_same_trace(tmp_path, content):
    assert read(tmp_path, content).fingerprint() == read(tmp_path, TEXT).fingerprint()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("4\n", "line 1: .* does not start a coflow trace"),
        ("4 2\n1 0 1 0 1 1:1\n", "line 1: it announces 2 coflows, but 1 follow"),
        ("4 1\n\n1 0 1 4 1 1:1\n", "line 3: mapper port 4 is out of range"),
        ("4 1\n1 0 1 0 1 9:1\n", "line 2: reducer port 9 is out of range"),
        ("4 1\n1 0 1 -1 1 1:1\n", "line 2: a mapper's port is '-1'"),
        ("4 1\n1 0 2 0 1 1:1\n", "line 2: it announces 2 mappers"),
        ("4 1\n1 0 1 0 2 1:1\n", "line 2: it announces 2 reducers, but 1 follow"),
        ("4 1\n1 0 1 0\n", "line 2: the line has only 4"),
        ("4 1\n1 -5 1 0 1 1:1\n", "line 2: the arrival time is '-5'"),
        ("4 1\n1 1e300 1 0 1 1:1\n", "line 2: coflow 1: the arrival must be"),
        ("4 1\n1 0 1 0 1 1:nan\n", "line 2: the size for reducer 1 is 'nan'"),
        ("4 1\n1 0 1 0 1 1:1,5\n", "line 2: the size for reducer 1 is '1,5'"),
        ("4 1\n1 0 1 0 1 1:1e30\n", "line 2: reducer 1 receives more than"),
        ("4 1\n1 0 1 0 1 1=1+2\n", "line 2: reducer 1 lists 2 flows"),
        ("4 1\n1 0 1 0 1 1=0\n", "line 2: coflow 1: flows must have"),
        ("4 2\n1 0 1 0 1 1:1\n1 0 1 0 1 1:1\n", "line 3: line 2 has the id 1 too"),
        (gzip.compress(TEXT.encode(), mtime=0)[:30], "gzip data is damaged"),
        (bytes(range(200)), "line 1: "),
    ],
)
def test_a_bad_trace_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(CoralQError, match=rf"trace\.txt.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Trace(2, []),
        lambda: Trace(2, [Coflow(1, 0, [0], [2], 1)]),
        lambda: Trace(2, [Coflow(1, 0, [0], [1], 1)] * 2),
        lambda: Coflow(1, float("nan"), [0], [1], 1),
        lambda: Coflow(1, 0, [0], [1], float("nan")),
        lambda: Coflow(1, 0, [], [1], 1),
        lambda: Coflow(1, 0, [0, 1], [1], [1, 2, 3]),
    ],
)
def test_a_bad_trace_cannot_be_built_in_code(build):
    with pytest.raises(CoralQError):
        build()


def test_written_traces_read_back_to_the_byte(tmp_path):
    plain = heavy_tailed_trace(3, ports=12, coflows=50)
    assert "=" not in format_trace(plain) + format_trace(perturbed_trace(plain))
    for trace in (plain, skewed_trace(plain), perturbed_trace(skewed_trace(plain))):
        assert read(tmp_path, format_trace(trace)).fingerprint() == trace.fingerprint()


def test_a_synthetic_trace_is_seeded_and_heavy_tailed():
    trace = heavy_tailed_trace(1)
    assert trace.fingerprint() == heavy_tailed_trace(1).fingerprint() != heavy_tailed_trace(2).fingerprint()
    bins = bin_table(trace)
    assert bins["SN"].coflow_share == pytest.approx(0.6, abs=0.03)
    assert bins["LW"].coflow_share < 0.15 and bins["LW"].byte_share > 0.95


@pytest.mark.parametrize("ports", [1, 2, 3])
def test_tiny_fabrics_get_traces_too(ports):
    assert len(heavy_tailed_trace(ports=ports, coflows=20).coflows) == 20


def test_a_perturbed_trace_keeps_the_arrival_times_and_the_shapes():
    trace = heavy_tailed_trace(1, ports=20, coflows=100)
    copy = perturbed_trace(trace, 5)
    assert [c.arrival_s for c in copy.coflows] == [c.arrival_s for c in trace.coflows]
    widths, copied_widths = ([coflow.width for coflow in each.coflows] for each in (trace, copy))
    assert widths != copied_widths and sorted(widths) == sorted(copied_widths)
    assert copy.total_bytes != trace.total_bytes == perturbed_trace(trace, 5, sigma=0).total_bytes


def test_skew_makes_flows_unequal_and_keeps_each_reducer_s_total():
    trace = Trace(9, [Coflow(1, 0, range(8), [8], 10 * MB)])
    (skewed,) = skewed_trace(trace, sigma=1).coflows
    assert np.ptp(skewed.flow_bytes) > 5 * MB
    assert skewed.total_bytes == pytest.approx(80 * MB, abs=8)


def test_light_tail_has_a_hundred_large_coflows():
    light = light_tail_trace(heavy_tailed_trace(1))
    assert len(light.coflows) == 100
    assert min(coflow.total_bytes for coflow in light.coflows) > 900 * MB
    with pytest.raises(CoralQError, match="1,000 MB or more"):
        light_tail_trace(Trace(2, [Coflow(1, 0, [0], [1], MB)]))


def test_the_bins_include_their_limits():
    assert bin_of(Coflow(1, 0, range(5), range(10), 5 * MB)) == "SN"
    assert bin_of(Coflow(1, 0, range(3), range(17), 5 * MB + 1)) == "LW"


def square(side, number=1):
    return f"{number} 0 {side} {'0 ' * side}{side} {'0:1 ' * side}\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 1\n" + square(20_000), "line 2: A trace may have 100,000,000 flows, .* 400,000,000"),
        ("1 3\n" + "".join(square(7000, n) for n in range(3)), "line 4: .* has 147,000,000"),
        ("1 1000001\n", "line 1: .* coflows, and this has 1,000,001"),
    ],
    ids=["one coflow", "together", "coflows"],
)
def test_a_trace_past_a_limit_is_refused_before_any_flow_is_made(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(text, "Coflow", None)
    with pytest.raises(CoralQError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_too_much_text_is_refused_packed_or_not(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", MB)
    with pytest.raises(CoralQError, match="1 MB of text"):
        read(tmp_path, pack(TEXT.encode() + b" " * MB))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Coflow(1, 0, range(20_000), range(20_000), 1), "20,000 mappers × 20,000 reducers"),
        (lambda: heavy_tailed_trace(ports=1, coflows=10**9), "1,000,000 coflows"),
        (lambda: traffic_trace("light", ports=10_000, coflows=10**6), "100,000,000 flows"),
        (lambda: traffic_trace("light", ports=1500, coflows=400), "100,000,000 flows"),
        (lambda: traffic_trace("pareto", coflows=5, load=1e-300), "arrivals would span"),
        (lambda: heavy_tailed_trace(coflows=5, load=1e-300), "arrivals would span"),
        (lambda: scaled_trace(heavy_tailed_trace(coflows=5), float("nan")), "The factor is nan"),
        (lambda: trace_at_load(Trace(1, [Coflow(1, 0, [0], [0], 1)]), 0.5), "arrive at once"),
        (lambda: traffic_trace("best"), "not a kind of traffic"),
    ],
)
def test_generators_refuse_what_would_pass_a_limit(build, message):
    with pytest.raises(CoralQError, match=message):
        build()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_seeded_has_its_load_and_reads_back(tmp_path, kind):
    trace = traffic_trace(kind, 1, ports=8, coflows=150, load=0.4)
    assert (trace.ports, len(trace.coflows), trace.synthetic) == (8, 150, True)
    assert offered_load(trace) == pytest.approx(0.4, rel=0.1)
    assert trace.fingerprint() == traffic_trace(kind, 1, ports=8, coflows=150, load=0.4).fingerprint()
    assert read(tmp_path, format_trace(trace)).fingerprint() == trace.fingerprint()
    assert len(traffic_trace(kind, ports=1, coflows=1).coflows) == 1


def test_the_family_spans_ports_and_scales():
    traces = [family_trace(seed, coflows=10) for seed in range(20)]
    sizes = [trace.total_bytes for trace in traces]
    assert len({trace.ports for trace in traces}) > 8 and max(sizes) > 100 * min(sizes)


def test_reshaping_changes_one_thing_at_a_time():
    trace = heavy_tailed_trace(1, ports=20, coflows=100)
    sizes, load = np.array([coflow.total_bytes for coflow in trace.coflows]), offered_load(trace)

    def factors(other):
        return np.array([coflow.total_bytes for coflow in other.coflows]) / sizes

    small, shifted = scaled_trace(trace, 0.01), shifted_trace(trace, 30)
    assert factors(small) == pytest.approx(0.01, rel=1e-3) and offered_load(small) == pytest.approx(
        load, 1e-3
    )
    assert factors(shifted).tolist() == [1] * 50 + [30] * 50
    assert offered_load(Trace(20, shifted.coflows[50:])) == pytest.approx(
        offered_load(Trace(20, trace.coflows[50:]))
    )
    assert offered_load(trace_at_load(trace, 0.9)) == pytest.approx(0.9)
    for ports in (7, 60):
        moved = trace_on_ports(trace, ports)
        assert (factors(moved) == 1).all()
        assert {port for coflow in moved.coflows for port in coflow.mappers} == set(range(ports))
