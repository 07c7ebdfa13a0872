"""Which step of a workflow a job is, from its comment and the stable part of its name."""

import re

_MOST_CHARACTERS = 256
# Each keeps the step's own digits, as in `bowtie2` or `pass_1`.
_SNAKEMAKE_COMMENT = re.compile(r"(?:rule|group)_(.+?)(?:_wildcards_.*)?", re.DOTALL)
_TOOLS_NAME = re.compile(
    r"""
      nf-(.+?)(?:[_ ]*\(.*)?              # Nextflow: nf-ALIGN_(sample)
    | snakejob\.(.+?)\.\d+(?:\.sh)?       # Snakemake's generic executor: snakejob.align.12.sh
    | smk[-.]([^-.]+)(?:[-.].*)?          # Snakemake's cluster profiles: smk-align-sample=a
    | cromwell_[0-9a-f]{8}_(.+)           # Cromwell: cromwell_1a2b3c4d_align
    """,
    re.VERBOSE | re.DOTALL,
)
_CHANGING = re.compile(
    r"""
      [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}             # a UUID
    | (?<![a-z0-9])(?=[a-f]*\d)[0-9a-f]{7,}(?![a-z0-9])       # a hash
    | \(.*                                                    # a tag
    | (?<==)[^\s,;_]+                                         # a parameter's value
    | \d{2,} | (?<![a-z])\d                                   # a number, but not the 2 of `stage2`
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_WORD = re.compile(r"[^\W\d_]+")


def step_of(name: str, comment: str) -> tuple[str, str]:
    """The job's step, and the wider family to fall back on, mostly its first word. Unknown is empty."""
    name, comment = name[:_MOST_CHARACTERS], comment[:_MOST_CHARACTERS]
    if told := _SNAKEMAKE_COMMENT.fullmatch(comment) or _TOOLS_NAME.fullmatch(name):
        step = told[told.lastindex or 0]
        lost_brackets = (
            name.startswith("nf-") and "(" not in name
        )  # For PBS, Nextflow writes nf-ALIGN_sample.
        return step, (lost_brackets and step.rpartition("_")[0]) or _CHANGING.sub("#", step)
    stable_name, stable_comment = _CHANGING.sub("#", name), _CHANGING.sub("#", comment)
    if word := _WORD.search(stable_name) or _WORD.search(stable_comment):
        return f"{stable_name} {stable_comment}".strip(), word[0]
    return (name, "") if name.isdigit() else ("", "")  # An anonymised log numbers its programs.
