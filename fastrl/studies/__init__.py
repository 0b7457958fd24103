"""Searches over runs: `calibrate`, `tune` and `worst_case`."""
