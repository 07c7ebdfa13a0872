"""The `slurm` policy, compiled. It gives the schedule of `slurm.plain`, whose modules say what the rules are.

It is faster for three reasons, none of which changes a start:

- Siblings wait as one group, so a pass costs no more for an array than for one job.
- Backfill stops planning once no job further down the queue could start now.
- While no waiting job fits the free resources, no pass is run and no priority is computed.
"""
