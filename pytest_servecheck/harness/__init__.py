"""Joins a server kind, a launcher and the clients into a server that checks can use."""
