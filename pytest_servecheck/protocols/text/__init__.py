"""The OpenAI-style API of text generation and embeddings."""
