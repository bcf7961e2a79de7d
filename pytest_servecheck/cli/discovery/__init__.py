"""What a repository deploys, read from its files: the server's image, and the models."""
