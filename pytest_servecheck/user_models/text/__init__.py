"""The user's models of text generation and embeddings."""
