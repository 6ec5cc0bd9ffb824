"""Compare learners by cross-validation, write learner plugins, and read ARFF."""

import lazy_loader

__version__ = "0.1.0"

# The names are in __init__.pyi. Each is imported when first used, so `matai --help` waits for none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
