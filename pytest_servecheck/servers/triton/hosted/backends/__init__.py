"""What runs inside Triton: a `LoadedModel` for each framework, and the code that they share."""
