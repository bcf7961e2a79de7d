"""The user's own models: which there are, what to send them, and how to judge the answers."""
