"""The checks. A module named `AREA` or `AREA_topic` is part of the suite."""
