"""HOW a server runs: as a process, in a container, or already, behind a URL."""
