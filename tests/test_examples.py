import json
import shutil
import subprocess
import sys
from pathlib import Path

from coralq_workloads import synthetic_log, write_swf

EXAMPLE = Path(__file__).parents[1] / "examples" / "smallest_area.py"


def test_a_new_scheduler_gets_the_same_report_from_python_and_from_the_command_line(coralq, tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    shutil.copy(EXAMPLE, tmp_path)
    write_swf(synthetic_log(300, processors=64, load=0.9), tmp_path / "log.swf")
    said = subprocess.check_output([sys.executable, EXAMPLE.name, "log.swf"], cwd=tmp_path, text=True)
    page = (tmp_path / "report.html").read_text()
    assert "SmallestArea, request" in page and "span 5 replays" in page

    line = next(each for each in EXAMPLE.read_text().splitlines() if "coralq replay" in each)
    result = json.loads(coralq(*line.replace("LOG", "log.swf").split()[1:], "--json", cwd=tmp_path).stdout)
    assert result["answer"].replace("smallest_area:", "") == said.splitlines()[-1]
    assert "SmallestArea alone" in result["answer"] and "in 5 replays" in result["answer"]
    slowdown = result["control"]["ranges"]["mean_bounded_slowdown"]
    assert slowdown["low"] < slowdown["high"] and f"high={slowdown['high']}" in said
