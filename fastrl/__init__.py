"""A fast simulator for tabular reinforcement learning with PAC guarantees.

The manual imports it as `fr`, and docs/reference.md leads to the page for each name. The names are
imported on first use, from `__init__.pyi`, so that `import fastrl` loads no kernel.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
