"""Metrics, and the intervals and tests around them. Nothing here needs torch."""
