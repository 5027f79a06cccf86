"""From trained networks to predictions."""
