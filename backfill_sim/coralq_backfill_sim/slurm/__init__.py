"""The `slurm` policy: a site's own scheduler.

`setup` turns a site and a log into plain numbers: for each kind of job, its options, which are the partitions
that it may run in, each with a priority, limits and a set of nodes. `plain` schedules those on the engine and
is the definition of the policy. `kernel` gives the same schedule, compiled.
"""
