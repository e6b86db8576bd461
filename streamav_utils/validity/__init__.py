"""Evaluator validity: put known faults into clean videos, and see which metrics notice."""
