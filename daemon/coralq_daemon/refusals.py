"""Turning the daemon's errors into gRPC's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import grpc

from coralq_common.errors import CoralQError
from coralq_daemon import metrics
from coralq_daemon.store import StoreError
from coralq_daemon.wire import InvalidField, OverLimit

_LATENCY = {
    method: metrics.LATENCY.labels(method)
    for method in ("Estimate", "EstimateBatch", "Revise", "Report", "LoadModel")
}


@contextmanager
def answering(context: grpc.ServicerContext, timed_as: str | None = None) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    except (InvalidField, CoralQError) as error:
        refuse(context, grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except (OverLimit, StoreError) as error:
        refuse(context, grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
    if timed_as:
        _LATENCY[timed_as].observe(time.perf_counter() - began)


def refuse(context: grpc.ServicerContext, code: grpc.StatusCode, message: str) -> NoReturn:
    metrics.REFUSALS.labels(code.name).inc()
    context.abort(code, message[:2000])
