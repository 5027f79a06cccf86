"""The readers, one module for each family of formats. `detection.open_path` chooses among them."""
