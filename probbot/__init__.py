"""Probabilities and signals for prediction markets: the library, with no Kafka or Redis.

>>> from probbot import ProbabilityBot
>>> ProbabilityBot().estimate(3, 3)["prob"]
0.8
"""

import lazy_loader

# `__init__.pyi` lists the public names. Each name's module is imported on first access, so that a
# command that needs no NumPy or Arrow does not load them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
