"""A baseline's models from a commit. The user's repository is only read."""
