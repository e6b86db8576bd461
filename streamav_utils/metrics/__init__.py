"""Pure scoring functions, one module per family, and the table that defines every metric."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
