"""Adapting a linear head to unlabelled target text, on numpy arrays."""
