"""Networks that only the papers' baselines use."""
