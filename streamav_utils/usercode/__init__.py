"""Running a user's Python, and deciding when a value that it gave must be computed again.

A cached value is reused only if the code and all that it read are known and unchanged. `fingerprint` digests
the code, and `dependencies` records what it reads as it runs. `files` runs a user's file and notices edits,
and `earlier_digests` keeps earlier scores from looking edited.
"""
