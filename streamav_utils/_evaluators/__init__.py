"""Evaluators: each turns a job into planned observations."""
