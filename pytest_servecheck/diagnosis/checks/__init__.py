"""The checks of `inspect`, a file for each subject. Each yields findings about one model."""
