"""The folders that a run writes: the model's, that of its records, and that of its checkpoints."""
