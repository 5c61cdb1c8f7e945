"""Evolves neural and symbolic controllers for control tasks."""

import lazy_loader

from neuroevo.system.resources import VERSION

__version__ = VERSION

# The names of __init__.pyi load on first use, so neither `--help` nor a policy waits for torch.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "estimators"]  # which needs an extra
