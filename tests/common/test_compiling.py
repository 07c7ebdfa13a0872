import os
import subprocess
import sys

HEADER = "from coralq_common.compiling import entry_kernel, inner_kernel\n"


def test_a_cached_kernel_notices_a_change_in_the_file_that_it_calls(tmp_path):
    (tmp_path / "outer.py").write_text(
        HEADER + "from inner import part\n@entry_kernel\ndef whole(): return part() + 1\n"
    )

    def answer_and_cache_hits(part):
        (tmp_path / "inner.py").write_text(HEADER + f"@inner_kernel\ndef part(): return {part}\n")
        program = "from outer import whole; print(whole(), len(whole.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [answer_and_cache_hits(part) for part in (1, 1, 5)] == [["2", "0"], ["2", "1"], ["6", "0"]]
