import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "program", ["import coralq_predictor as p; p.Model()", "import coralq_emulation as e; e.load_actor()"]
)
def test_loading_a_model_starts_no_telemetry(tmp_path, program):
    # With its telemetry on, onnxruntime keeps a device id and a queue of reports in the user's cache.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    program += "; import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    said = subprocess.check_output([sys.executable, "-c", program], env=environment | {"HOME": str(tmp_path)})
    assert said == b"1\n"
    assert list(tmp_path.rglob("*onnxruntime*")) == []
