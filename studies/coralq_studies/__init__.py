"""Comparisons with a control and a range, tuning, and checks of a researcher's classes. Nothing here prints.

The public names are listed in `__init__.pyi`. They load on first use, so a coflow study costs no pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
