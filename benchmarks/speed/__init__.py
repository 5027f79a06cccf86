"""Acclimate and its peers, timed in turn on real text."""
