"""Other people's files, against the counts that came with them."""

import csv

import pytest

from coralq_workloads import CoralQError, read_log
from coralq_workloads.download import is_cached
from coralq_workloads.public_logs import ARCHIVE_LOGS

LACK_A_COLUMN = ("reportseff", "torchx", "ucsf")


@pytest.mark.parametrize(
    ("file", "rows", "usable", "processors", "donor"),
    [
        ("swf/KTH-SP2-1996-2.1-cln.swf.gz", 28_476, 28_467, 100, "Malinowsky"),
        ("swf/CTC-SP2-1996-3.1-cln.swf.gz", 77_222, 77_199, 338, "Hotovy"),
        ("swf/SDSC-BLUE-2000-4.2-cln.swf.gz", 243_306, 232_536, 1152, "Earheart"),
        ("swf/HPC2N-2002-2.2-cln.swf.gz", 202_871, 202_871, 240, "Sandgren"),
        ("swf/LANL-CM5-1994-4.1-cln.swf.gz", 122_060, 110_769, 1024, "Canada"),
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", 18_239, 0, 128, "Nitzberg"),
        ("tables/mira-2018.csv.gz", 22_508, 22_508, 49_152, "Argonne"),
    ],
)
def test_public_logs(data, file, rows, usable, processors, donor):
    log = read_log(data / file)
    assert (len(log) + sum(log.dropped.values()), len(log), log.processors) == (rows, usable, processors)
    assert donor in log.credit
    assert log.warnings == ()


def test_the_checksums_are_those_of_the_archives_files(data):
    for log in ARCHIVE_LOGS:
        assert is_cached(log, data / "swf" / log.file)
        assert (data / "swf" / log.file).stat().st_size == log.size_bytes


def test_format_samples(data):
    with (data / "samples" / "SOURCES.tsv").open() as listing:
        samples = list(csv.DictReader(listing, delimiter="\t"))
    assert samples
    for sample in samples:
        path, fields = data / "samples" / sample["file"], sample["columns_if_no_header"] or None
        if path.name.startswith(LACK_A_COLUMN):
            with pytest.raises(CoralQError, match=r"(?s)lacks .*sacct -a -X -P"):
                read_log(path, fields=fields)
            continue
        log = read_log(path, fields=fields, default_request_s=60)
        assert len(log) + sum(log.dropped.values()) == int(sample["finished_jobs"]), path
        if log.format == "pbs":  # Its listed totals count suspensions, so `test_pbs_records` has them.
            continue
        assert log.jobs["runtime_s"].sum() == pytest.approx(float(sample["sum_elapsed_s"]), abs=0.001), path
        assert "malformed" not in log.dropped, path
