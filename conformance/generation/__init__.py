"""Text generation, on a model whose every answer is known."""
