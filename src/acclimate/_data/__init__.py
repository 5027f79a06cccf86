"""Examples, and the files they come from. Nothing here imports torch."""
