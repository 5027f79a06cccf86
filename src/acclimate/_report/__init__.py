"""Explaining a run: how the domains differ, and the page that shows it. Nothing here imports torch."""
