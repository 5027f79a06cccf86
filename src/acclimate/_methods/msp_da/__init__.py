"""Meta Self-Paced Domain Adaptation."""
