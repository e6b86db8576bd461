"""Other evaluators' per-case results, read as observations."""
