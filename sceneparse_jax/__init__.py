"""A scene parser: pixel labels, a parse tree and a scene class, under hard rules.

The public names are listed in `__init__.pyi` and imported on first use, so that `sceneparse --help` needs no JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
