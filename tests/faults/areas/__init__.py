"""The planted faults, in files named `AREA` or `AREA_topic`."""
