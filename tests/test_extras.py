import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "program"),
    [
        ("gymnasium", "from coralq_emulation import CoflowEnv"),
        ("torch", "import coralq_predictor.training"),
        ("torch", "from coralq_cli.main import main; sys.argv[1:] = 'coflow train --out x'.split(); main()"),
    ],
)
def test_a_missing_extra_is_named_with_its_cure(tmp_path, module, program):
    hidden = f"import sys; sys.modules[{module!r}] = None; {program}"
    done = subprocess.run([sys.executable, "-c", hidden], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode and f"This needs {module}. Install the `train` extra" in done.stderr
