"""Private Slurm clusters for tests. Import `slurm` into a test module or conftest, or use `private_slurm`."""

import os
from contextlib import contextmanager

import pytest

from coralq_deploy.cluster import Cluster, why_unavailable


def require(reason):
    """Skip with `reason`, if there is one. In CI nothing may be missing, so fail instead."""
    if reason and os.environ.get("CI") == "true":
        pytest.fail(reason)
    if reason:
        pytest.skip(reason)


@contextmanager
def private_slurm(version="22.05", **options):
    require(why_unavailable(version))
    with Cluster(version, **options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def slurm():
    """Slurm 22.05 with accounting, and one node of 8 processors."""
    with private_slurm() as cluster:
        yield cluster
