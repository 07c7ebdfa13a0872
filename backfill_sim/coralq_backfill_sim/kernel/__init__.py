"""The compiled simulator.

The machine is a pool of identical processors. Time jumps from one instant with events to the next. At each,
jobs end, then jobs arrive, and then the policy runs once.

The kernel cannot call an estimator, so it logs events and pauses when it needs estimates that it lacks. It
needs them only when there is a choice to make, so one pause often covers several submissions. That leaks
nothing: the estimator sees the log in order, and answers for each job as of its submission.
"""
