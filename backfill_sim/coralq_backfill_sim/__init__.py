"""Replays job logs on a scheduler, in closed loop with a runtime estimator.

The public names are listed in `__init__.pyi`. They load on first use, so that the daemon can take the modes'
formulas without pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
