"""`auto`: branch candidates from source models, choose among them, and say whether adapting helped."""
