"""Our own diagnostics: pure functions of arrays, with times in seconds.

docs/validity.md gives their accuracy on real clips.
"""
