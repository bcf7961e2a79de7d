"""Two runs to a verdict."""
