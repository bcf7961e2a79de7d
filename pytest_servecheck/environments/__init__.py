"""Packages and Python environments for local servers, built once and cached."""
