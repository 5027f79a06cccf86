"""Linear heads on fixed states, and how they adapt. This package sees tensors, and never a network or a text."""
