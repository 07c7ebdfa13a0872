import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The networks here are tiny, and thread pools spin when other tests keep the cores busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

KERNEL_TESTS = [  # These have the marker `kernels` as a whole.
    "backfill_sim",
    "emulation/test_coflowsim.py",
    "emulation/test_orders.py",
    "emulation/test_physical.py",
    "predictor/test_arrays_and_workflows.py",
    "predictor/test_estimators.py",
    "predictor/test_revise.py",
    "predictor/test_rules_and_history.py",
    "studies/test_starts.py",
]


def pytest_itemcollected(item):
    if any(item.path.is_relative_to(Path(__file__).parent / place) for place in KERNEL_TESTS):
        item.add_marker("kernels")


@pytest.fixture(scope="session")
def data():
    """The folder of public logs and traces, which the project does not ship."""
    folder = Path(os.environ.get("CORALQ_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public logs are absent; point CORALQ_DATA at them")
    return folder


@pytest.fixture(scope="session")
def coralq():
    """Run the real command, check its exit code, and return the finished process."""

    def run(*arguments, expect=0, timeout=300, **options):
        command = [sys.executable, "-m", "coralq_cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == expect, done.stderr
        return done

    return run
