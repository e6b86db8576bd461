"""Planning what to compute, decoding once, computing it, and storing the result. `Scorer` is the way in."""
