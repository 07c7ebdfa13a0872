"""Prometheus metrics. docs/daemon.md explains each one."""

import logging
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, start_http_server
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from coralq_common.errors import CoralQError
from coralq_daemon.logs import log
from coralq_daemon.settings import Tls
from coralq_proto.channel import split_address
from coralq_proto.v1.runtime_pb2 import StatusResponse

LATENCY = Histogram(
    "coralq_call_seconds",
    "Time that the daemon spent on a call.",
    ["method"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.25, 1, 5),
)
WAITS = Histogram(
    "coralq_wait_seconds",
    "Time from a job's submission to its start.",
    buckets=(10, 60, 600, 1800, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400),
)
REFUSALS = Counter("coralq_refusals", "Calls that were refused.", ["code"])
FALLBACKS = Counter("coralq_fallbacks", "Falls to advisory mode, and hook calls with no answer.", ["kind"])
JOB_UPDATES = Counter("coralq_job_updates", "Changes to Slurm jobs by the follower.", ["outcome"])
QUEUE_DUMPS = Counter("coralq_queue_dumps", "Reads of Slurm's whole queue by the follower.")
JOBS_TO_UPDATE = Gauge("coralq_jobs_to_update", "Slurm jobs that the last pass left for a later one.")
USERS_WITH_LOSS = Gauge("coralq_users_with_loss", "Users who have lost some of priority mode's boost.")
LIMITS_RESTORED = Counter("coralq_limits_restored", "Time limits that Slurm had cut for a soft limit.")
for _kind in ("mode", "hook"):
    FALLBACKS.labels(_kind)

_SILENCE_S = 10  # Each client holds a thread.
_GAUGES = {
    "finished_jobs": ("coralq_finished_jobs", "Stored jobs that ran and ended."),
    "active_jobs": ("coralq_active_jobs", "Jobs that are queued or running."),
    "future_jobs": ("coralq_future_jobs", "Jobs that are set aside because they are dated in the future."),
    "model_uptime_s": ("coralq_model_uptime_seconds", "Time for which this model has served."),
    "scored_jobs": ("coralq_scored_jobs", "This model's latest finished jobs, which the accuracy covers."),
    "mae_s": ("coralq_mae_seconds", "Mean absolute error of the estimates."),
    "request_mae_s": ("coralq_request_mae_seconds", "Mean absolute error of the users' requests."),
    "underestimated_share": ("coralq_underestimated_ratio", "Share of jobs that outran their estimate."),
    "started_jobs": ("coralq_started_jobs", "The last 24 hours' latest starts, which the waits cover."),
    "mean_wait_s": ("coralq_mean_wait_seconds", "Mean wait of the jobs that started lately."),
    "median_wait_s": ("coralq_median_wait_seconds", "Their median wait."),
    "p99_wait_s": ("coralq_p99_wait_seconds", "The 99th percentile of their waits."),
    "max_wait_s": ("coralq_max_wait_seconds", "Their longest wait."),
    "forecast_age_s": ("coralq_forecast_age_seconds", "Age of the latest forecast of starts."),
    "forecast_log_error": ("coralq_forecast_log_error", "Mean of |ln(forecast wait / real wait)|."),
    "forecast_upper_coverage": ("coralq_forecast_covered_ratio", "Share of jobs that kept their bound."),
    "open_replays": ("coralq_open_replays", "Open replay scopes."),
    "followed_ago_s": ("coralq_followed_ago_seconds", "Time since the scheduler's jobs were last read."),
}


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], StatusResponse]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for field, (name, meaning) in _GAUGES.items():
            if not status.DESCRIPTOR.fields_by_name[field].has_presence or status.HasField(field):  # type: ignore[arg-type]
                yield GaugeMetricFamily(name, meaning, getattr(status, field))
        yield GaugeMetricFamily(
            "coralq_problems", "Problems that `coralq status` lists.", len(status.problems)
        )
        labels = ["version", "model_id", "mode", "configured_mode"]
        info = GaugeMetricFamily("coralq_info", "What is running.", labels=labels)
        info.add_metric([getattr(status, label) for label in labels], 1)
        yield info


def _log_failure(connection: object, peer: tuple[object, ...]) -> None:
    """In place of the traceback that a client without a certificate, or a silent one, would cause."""
    log("scrape_failed", f"{peer[0]} got no metrics: {sys.exception()}", logging.WARNING)


@contextmanager
def serving_metrics(address: str, tls: Tls | None, status: Callable[[], StatusResponse]) -> Iterator[str]:
    """Serve /metrics during the block, and yield the address, in which port 0 has become the port chosen."""
    host, port = split_address(address)
    if port is None:
        raise CoralQError(f"metrics_listen is {address}, but Prometheus needs HOST:PORT.")
    try:
        server, _ = start_http_server(
            port,
            host.strip("[]"),
            certfile=str(tls.certificate) if tls else None,
            keyfile=str(tls.key) if tls else None,
            client_cafile=str(tls.client_ca) if tls else None,
            client_auth_required=tls is not None,
        )
    except OSError as error:
        raise CoralQError(
            f"{address}: cannot serve metrics there: {error}. Change metrics_listen."
        ) from error
    if isinstance(server.socket, ssl.SSLSocket):  # Else a silent client holds up the thread that accepts.
        server.socket.do_handshake_on_connect = False  # type: ignore[attr-defined]
    server.RequestHandlerClass.timeout = _SILENCE_S  # type: ignore[attr-defined]
    server.handle_error = _log_failure  # type: ignore[assignment, method-assign]
    collector = _StatusCollector(status)
    REGISTRY.register(collector)
    try:
        yield f"{host}:{server.server_port}"
    finally:
        REGISTRY.unregister(collector)
        server.shutdown()
        server.server_close()
