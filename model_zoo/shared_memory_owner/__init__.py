"""Plays the client's part in shared memory: it makes, fills and reads a block.

It runs in the server, so it shares /dev/shm and the GPU with it wherever that server is.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.model_zoo.dlpack_device import CUDA_HELPER
from pytest_servecheck.model_zoo.dlpack_roundtrip import HELPERS, ORDER, REPORT, STORAGE, as_order


def block_order(deed: str, content: bytes = b"\0", **details: str) -> Tensors:
    """`deed` is create (with `kind` and `key`), write, read or remove. There is one block."""
    return {
        "storage": np.frombuffer(content, np.uint8),
        "order": as_order({"deed": deed, **details}),
    }


SHARED_MEMORY_OWNER = Model(
    name="shared_memory_owner",
    purpose="Exposes shared memory that is read or written at the wrong place.",
    inputs=(STORAGE, ORDER),
    outputs=REPORT,
    files={"model.py": Path(__file__).with_name("triton_model.py"), **HELPERS, **CUDA_HELPER},
    sample=block_order("remove", b"\1\2\3"),
    # Each deed but `read` answers with the bytes that it was sent.
    reference=lambda inputs: {"content": inputs["storage"]},
)
