"""The folders that a run writes: the model's, and that of its checkpoints."""
