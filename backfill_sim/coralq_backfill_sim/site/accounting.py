"""QOS and associations."""

from coralq_backfill_sim.site.model import Association, Limits, Qos
from coralq_backfill_sim.site.records import Record, Remarks, SiteRecords, listed
from coralq_backfill_sim.site.settings import read_preempt_mode
from coralq_common.errors import CoralQError

MAX_ACCOUNT_DEPTH = 100

_SHARES_OF_PARENT = ("parent", str(2**31 - 1))
_LIMITS_NOT_MODELLED = (
    *(
        "GrpTRESMins",
        "GrpWall",
        "GrpSubmit",
        "GrpJobsAccrue",
        "MaxTRESPerNode",
        "MaxTRESMins",
        "MinPrioThres",
    ),
    *("MaxSubmit", "MaxSubmitPU", "MaxSubmitPA", "MaxJobsAccrue", "MaxJobsAccruePU", "MaxJobsAccruePA"),
    *("MinTRES", "LimitFactor", "UsageThres"),
)
_QOS_FLAGS = ("overpartqos", "partitiontimelimit", "partitionmaxnodes", "noreserve")


def read_qos(site: SiteRecords, remarks: Remarks) -> tuple[Qos, ...]:
    return tuple(_qos(name, record, remarks) for name, record in site.qos.items())


def _qos(name: str, record: Record, remarks: Remarks) -> Qos:
    for flag in record.items("Flags"):
        # DenyOnLimit only refuses jobs, and a log holds those that were accepted.
        if flag.lower() not in (*_QOS_FLAGS, "denyonlimit"):
            remarks.ignore(f"Flags={flag}", "QOS", name)
    _ignore_limits(record, remarks, "QOS", name)

    def limits(jobs: str, tres: str, minutes: str) -> Limits:
        return Limits(
            record.limit(jobs), *(remarks.modelled_tres(record, k, "QOS", name) for k in (tres, minutes))
        )

    return Qos(
        name,
        priority=record.count("Priority", 0),
        usage_factor=record.number("UsageFactor", 1.0),
        group=limits("GrpJobs", "GrpTRES", "GrpTRESRunMins"),
        per_user=limits("MaxJobsPU", "MaxTRESPU", "MaxTRESRunMinsPU"),
        per_account=limits("MaxJobsPA", "MaxTRESPA", "MaxTRESRunMinsPA"),
        max_tres_per_job=remarks.modelled_tres(record, "MaxTRES", "QOS", name),
        max_wall_s=record.seconds("MaxWall"),
        preempts=frozenset(record.words("Preempt")),
        preempt_mode=read_preempt_mode(record, remarks, "QOS", name),
        preempt_exempt_s=record.seconds("PreemptExemptTime"),
        grace_s=record.seconds("GraceTime", bare_unit_s=1) or 0.0,
        flags=frozenset(flag for flag in record.words("Flags") if flag in _QOS_FLAGS),
    )


def _ignore_limits(record: Record, remarks: Remarks, kind: str, name: str) -> None:
    for key in _LIMITS_NOT_MODELLED:
        if key in record:  # A limit of zero is a limit too.
            remarks.ignore(key, kind, name)


def account_parents(site: SiteRecords) -> dict[str, str]:
    """Each account's parent. It is root where the files name none, and root has none."""
    accounts = {row.name("Account"): row for row in site.associations if not row.name("User")}
    parents = {row.name("Account"): "root" for row in site.associations}
    parents |= {name: row.name("ParentName") or "root" for name, row in accounts.items()} | {"root": ""}
    for name, row in accounts.items():
        if name != "root" and parents[name] not in parents:
            raise row.entries["ParentName"].error("there is no such account.")
    for name, row in accounts.items():
        if len(lineage(name, parents)) > MAX_ACCOUNT_DEPTH:
            raise CoralQError(
                f"{row.entries['ParentName'].place}: the parents of {name} do not lead to root "
                f"within {MAX_ACCOUNT_DEPTH} steps."
            )
    return parents


def lineage(account: str, parents: dict[str, str]) -> list[str]:
    """The account and those above it. A circle is cut off past the greatest depth."""
    names: list[str] = []
    while account and len(names) <= MAX_ACCOUNT_DEPTH:
        names.append(account)
        account = parents[account]
    return names


def read_associations(site: SiteRecords, remarks: Remarks) -> tuple[Association, ...]:
    if not site.associations:
        return ()
    parents = account_parents(site)
    accounts = {row.name("Account"): row for row in site.associations if not row.name("User")}
    if orphans := [name for name, row in accounts.items() if name != "root" and not row.name("ParentName")]:
        remarks.warnings.append(
            f"The files do not give the parent of {listed(orphans)}, so it is root. Add shares.txt."
        )
    unlisted = sorted((name for name in parents if name not in accounts), key=lambda name: name != "root")
    return (
        *(Association(name, parent=parents[name]) for name in unlisted),
        *(_association(row, parents, remarks) for row in site.associations),
    )


def _association(record: Record, parents: dict[str, str], remarks: Remarks) -> Association:
    account, user = record.name("Account"), record.name("User")
    owner = ("user", user) if user else ("account", account)
    _ignore_limits(record, remarks, *owner)
    return Association(
        account,
        user,
        parent="" if user else parents[account],
        partition=record.name("Partition"),
        shares=None if record.text("Share").lower() in _SHARES_OF_PARENT else record.count("Share", 1),
        priority=record.limit("Priority"),
        group=Limits(
            record.limit("GrpJobs"),
            remarks.modelled_tres(record, "GrpTRES", *owner),
            remarks.modelled_tres(record, "GrpTRESRunMins", *owner),
        ),
        max_jobs=record.limit("MaxJobs"),
        max_tres_per_job=remarks.modelled_tres(record, "MaxTRES", *owner),
        max_wall_s=record.seconds("MaxWall"),
        default_qos=record.text("DefaultQOS"),
        raw_usage=record.number("RawUsage", 0.0),
    )
