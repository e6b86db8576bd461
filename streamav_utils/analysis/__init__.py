"""Aggregation, statistics, plots and the report. Reads stored tables only."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
