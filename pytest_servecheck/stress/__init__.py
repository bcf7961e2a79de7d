"""Concurrent traffic and what it shows, for any server: a request is whatever a callable sends."""
