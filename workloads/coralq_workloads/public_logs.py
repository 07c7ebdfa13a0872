"""The public logs that CoralQ knows, and whom to credit for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coralq_common.errors import CoralQError

if TYPE_CHECKING:
    import pandas as pd

ARCHIVE_URL = "https://www.cs.huji.ac.il/labs/parallel/workload"


@dataclass(frozen=True)
class ArchiveLog:
    name: str
    path: str  # Below the archive's address.
    size_bytes: int
    sha256: str
    donors: str

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def credit(self) -> str:
        return f"{self.donors}, through the Parallel Workloads Archive (Dror Feitelson)"


ARCHIVE_LOGS = (
    ArchiveLog(
        "KTH",
        "l_kth_sp2/KTH-SP2-1996-2.1-cln.swf.gz",
        411_455,
        "3e152f201fd2e96808a735bced6ea6eb0bb07fdc447689cafb0750d87b264c0b",
        "Lars Malinowsky",
    ),
    ArchiveLog(
        "CTC",
        "l_ctc_sp2/CTC-SP2-1996-3.1-cln.swf.gz",
        1_487_336,
        "9fa28ac16c4386fb81b72a91d8bd8888281df2948a9d912769d387c5ee285bb4",
        "Dan Dwyer and Steve Hotovy",
    ),
    ArchiveLog(
        "SDSC-BLUE",
        "l_sdsc_blue/SDSC-BLUE-2000-4.2-cln.swf.gz",
        4_070_091,
        "9aab21f3cfa108f3ecefa52391b384d996dcf4216f920186f47a734646b2c658",
        "Travis Earheart and Nancy Wilkins-Diehr",
    ),
    ArchiveLog(
        "HPC2N",
        "l_hpc2n/HPC2N-2002-2.2-cln.swf.gz",
        2_997_773,
        "3c534857d6065cfd9cc35aac8d064c9c17172be7acf336de835006f43a626e64",
        "Ake Sandgren",
    ),
    ArchiveLog(
        "LANL-CM5",
        "l_lanl_cm5/LANL-CM5-1994-4.1-cln.swf.gz",
        2_138_864,
        "71ff3dfa301b3ee1bd30ebc63c5363b5e8ec488e75f1f9398aa46d485ef23c3c",
        "Curt Canada",
    ),
    ArchiveLog(
        "CEA-Curie",
        "l_cea_curie/CEA-Curie-2011-2.1-cln.swf.gz",
        3_629_411,
        "2a0fdbd40837590b491bbbac7d4cfe521de1f0b14c0dc39bbf82c4e49ea75bce",
        "Joseph Emeras",
    ),
    ArchiveLog(
        "LLNL-Atlas",
        "l_llnl_atlas/LLNL-Atlas-2006-2.1-cln.swf.gz",
        503_642,
        "48cc83b7a0490252aa1ae41a4b03dd598bc0683e146be94047febee36e7e0b36",
        "Moe Jette",
    ),
    ArchiveLog(
        "NASA-iPSC",
        "l_nasa_ipsc/NASA-iPSC-1993-3.1-cln.swf.gz",
        207_976,
        "5589ae9b2fb78e3bf92de097497cf33a91607de1ad54563e43533f7827597f29",
        "Bill Nitzberg",
    ),
)


def find_archive_log(name: str) -> ArchiveLog:
    """By its file's name, or by words of it that no other log has: `KTH`, `curie`, `SDSC-BLUE`."""
    wanted = name.lower().removesuffix(".gz").removesuffix(".swf").replace("_", "-")
    found = [log for log in ARCHIVE_LOGS if f"-{wanted}-" in f"-{log.file.lower().removesuffix('.swf.gz')}-"]
    if len(found) != 1:
        names = ", ".join(log.name for log in ARCHIVE_LOGS)
        raise CoralQError(f"There is no archive log named {name!r}. Choose from {names}.")
    return found[0]


@dataclass(frozen=True)
class KnownTable:
    """A table has no header for its credit and its machine, so it is known by its first job."""

    first_job_id: str
    first_submit_s: float
    sizes: Mapping[str, int]
    credit: str

    def is_in(self, jobs: "pd.DataFrame") -> bool:
        return bool((jobs["job_id"][jobs["submit_s"] == self.first_submit_s] == self.first_job_id).any())


MIRA = KnownTable(
    first_job_id="35079",
    first_submit_s=1_535_348_017,
    sizes={"nodes": 49_152, "cpus": 786_432},
    credit="Argonne Leadership Computing Facility, as processed by the Lumos project (DIR-LAB/lumos)",
)
