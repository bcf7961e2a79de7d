"""`tox -e gpu`: the suite on a GPU, with no Docker, and with no network once it is fetched."""
