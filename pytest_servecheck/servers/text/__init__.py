"""What the servers of text generation and embeddings share."""
