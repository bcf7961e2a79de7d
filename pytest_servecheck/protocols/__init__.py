"""Clients for the Open Inference Protocol. They can send malformed requests too."""
