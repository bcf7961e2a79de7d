"""The CI files that `init` writes."""
