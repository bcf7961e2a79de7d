"""Readers of model files. None imports a framework, runs or unpickles a file, or loads weights."""
