"""Run a server in a container, on Docker or Podman."""
