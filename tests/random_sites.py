"""Small random Slurm sites, with logs that keep them full."""

import numpy as np
import pandas as pd

from coralq_backfill_sim.site import model
from coralq_workloads import Workload

USERS = {"ana": "physics", "bo": "physics", "cy": "biology", "di": "biology"}


def random_case(seed, jobs=30):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def limits():
        tres = pick({}, {}, {"cpu": 10}, {"node": 2}, {"gres/gpu": 2}, {"mem": 9000}, {"billing": 12})
        return model.Limits(pick(None, None, 2, 3), tres, pick({}, {}, {}, {"cpu": 400}))

    nodes = [
        model.Node(
            f"n{number}",
            pick(4, 4, 8),
            pick(4000, 8000),
            {"a100": 2} if number > 3 else {},
            frozenset(["fast"] * (number % 2)),
            pick(1, 1, 5),
            pick(1, 1, 2),
        )
        for number in range(pick(0, 6, 6, 6))
    ]
    names = tuple(node.name for node in nodes)
    partitions = [
        model.Partition("main", names[:5], default=True, least_loaded=pick(False, False, True)),
        model.Partition(
            "other",
            names[2:],
            priority_tier=pick(1, 2),
            priority_job_factor=pick(1, 5),
            exclusive=pick(False, False, True),
            billing_weights=pick({}, {"cpu": 1, "gres/gpu": 4}),
            grace_s=pick(0, 30),
        ),
    ]
    qos = [
        model.Qos("normal", per_user=limits(), grace_s=pick(0, 45)),
        model.Qos("high", 10, pick(1.0, 2.0), group=limits(), preempts=frozenset(["normal"])),
    ]
    accounts = [
        model.Association(name, parent="root", shares=pick(1, 3), group=limits())
        for name in ("physics", "biology")
    ]
    users = [model.Association(account, user, shares=pick(1, 2)) for user, account in USERS.items()]
    from_s = pick(0, 600, 1500)
    site = model.Site(
        version=pick("24.11.5", "25.11.0"),
        nodes=tuple(nodes),
        partitions=tuple(partitions),
        qos=tuple(qos),
        associations=(model.Association("root"), *accounts, *users),
        reservations=pick((), (model.Reservation("course", from_s, from_s + 2400, names[:2], 4),)),
        outages=pick((), (), (model.Outage(900, 1800, 0.5, pick(False, True)),)),
        user_caps=pick((), (), (model.UserCap("ana", 2, 12),)),
        priority=model.Priority(
            weight_age=pick(0, 1000),
            weight_fair_share=pick(0, 10000, 10000),
            weight_job_size=pick(0, 3000),
            weight_partition=pick(0, 2000),
            weight_qos=pick(0, 2000),
            max_age_s=3600,
            half_life_s=pick(0, 3600),
            flags=frozenset(pick([], [], ["no_fair_tree"])),
        ),
        scheduler=model.SchedulerParameters(
            backfill=pick(True, True, True, False),
            default_queue_depth=pick(100, 2),
            partition_job_depth=pick(0, 0, 2),
            sched_max_job_start=pick(0, 0, 2),
            assoc_limit_stop=pick(False, False, True),
            pack_serial_at_end=pick(False, True),
            bf_window_s=pick(86400, 1200),
            bf_resolution_s=pick(60, 300),
            bf_max_job_test=pick(500, 500, 4),
            bf_max_job_start=pick(0, 0, 1),
            bf_max_job_user=pick(0, 0, 2),
            bf_max_job_array_resv=pick(20, 1),
            bf_job_part_count_reserve=pick(0, 0, 1),
            bf_min_age_reserve_s=pick(0, 0, 300),
            preempt_youngest_first=pick(False, True),
        ),
        preemption=model.Preemption(
            pick("none", "none", "partition", "qos"), pick("requeue", "cancel"), pick(0, 100)
        ),
    )

    rows = []
    while len(rows) < jobs:
        user, count, tasks = pick(*USERS), pick(1, 1, 1, 2, 3), pick(1, 1, 1, 4)
        cpus, request_s = count * pick(1, 2, 4) + pick(0, 0, 1), pick(120, 600, 1800)
        job = {
            "submit_s": 20 * random.integers(60),
            "request_s": request_s,
            "user": user,
            "account": USERS[user],
            "processors": cpus,
            "cpus": cpus,
            "nodes": pick(count, count, 0),
            "memory_mib": pick(0, 500, 900) * cpus,
            "gpus": pick(0, 0, 0, 1) * count,
            "queue": pick("main", "main", "other", "main,other"),
            "qos": pick("normal", "normal", "high"),
            "constraints": pick("", "", "", "fast"),
            "reservation": pick("", "", "", "", "course"),
            "array_id": pick("", str(len(rows))) if tasks > 1 else "",
        }
        for _ in range(tasks):
            cancelled = random.random() < 0.05
            runtime_s = 0 if cancelled else pick(20, request_s // 2, request_s)
            state = "cancelled" if cancelled else "completed"
            rows.append(job | {"runtime_s": runtime_s, "state": state, "wait_s": 300 * cancelled})
    return Workload.from_table(pd.DataFrame(rows), None if nodes else 16), site
