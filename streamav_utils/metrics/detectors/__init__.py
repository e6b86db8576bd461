"""Our own diagnostics: pure functions of arrays, with times in seconds.

docs/diagnostics.md says how their thresholds were set and tested.
"""
