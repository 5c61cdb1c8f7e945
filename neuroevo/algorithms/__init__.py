"""Search algorithms. Each is usable alone: ask for a population, score it, tell the scores."""

import lazy_loader

# The names of __init__.pyi load on first use, since `--help` reads the algorithms' settings.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
