"""An event-driven, flow-level simulator of one non-blocking switch.

Time jumps from one *plan* to the next. A plan puts the active coflows in order (`ordering`) and gives each
flow a rate (`sharing`, `varys`); between plans, flows drain at those rates (`flows`). The two fabric models
(`physical`, `coflowsim`) differ in when they plan and in how they share. `simulation` is the Python face,
and `observer` makes what a policy is shown.
"""
