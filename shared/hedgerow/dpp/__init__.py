"""Dual probabilistic programming (Benavoli): what a set of accepted gambles implies."""

import lazy_loader

# The names in the stub beside this file load on first use, since numba and the solvers are slow to.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
