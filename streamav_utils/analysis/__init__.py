"""Aggregation, statistics, plots and the report. Reads stored tables only."""
