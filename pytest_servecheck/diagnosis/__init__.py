"""From evidence, in files or a log, to a cause and a fix."""
