"""The one training loop, and what it owns: batches, progress, history, warnings and devices."""
