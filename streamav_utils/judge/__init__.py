"""Rubrics and back ends: a question about some clips goes in, and a validated verdict comes out."""
