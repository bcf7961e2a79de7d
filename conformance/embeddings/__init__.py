"""Embeddings, on a model that shows which tokens it got."""
