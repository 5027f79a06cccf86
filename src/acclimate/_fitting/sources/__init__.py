"""What each of several sources is worth, and which labels look wrong."""
