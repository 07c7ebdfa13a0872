"""Job logs as one table, and the seam between estimators and whatever feeds them.

The public names are listed in `__init__.pyi`. They load on first use, so the error type costs no pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
