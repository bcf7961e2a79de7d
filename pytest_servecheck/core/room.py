"""Whether the temporary folder has room. A server that cannot write its log does not say so."""

from __future__ import annotations

import errno
import tempfile
from pathlib import Path

from pytest_servecheck.core.errors import SetupError

_FULL = (errno.ENOSPC, errno.EDQUOT)
_PROBE = bytes(2**16)


def no_room(error: OSError, folder: Path | None = None) -> SetupError:
    """A worker that starts when the folder is full takes another for its own, so it names it."""
    return SetupError(
        f"The temporary folder {folder or tempfile.gettempdir()} cannot be written: "
        f"{error.strerror}.",
        "Free some space there, or set TMPDIR to a folder with room.",
    )


def lack_of_room(seen: BaseException | None = None) -> SetupError | None:
    """`seen` counts too, since a failed start has given its space back by now."""
    if isinstance(seen, OSError) and seen.errno in _FULL:
        return no_room(seen)
    # A write, because the free space says nothing of quotas, inodes and root's reserve.
    try:
        with tempfile.TemporaryFile() as probe:
            probe.write(_PROBE)
    except OSError as error:
        return no_room(error) if error.errno in _FULL else None
    return None
