"""As `dlpack_roundtrip`, with the tensor in GPU memory. It needs the CUDA driver alone.

With `delay_s` in the order, the values are written that much later on a stream of their own.
With `export`, the model takes the tensor back from the server, and reports what it finds.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    HELPERS,
    REPORT,
    dlpack_roundtrip,
)

_FOLDER = Path(__file__).parent
CUDA_HELPER = {"cuda_driver.py": _FOLDER / "cuda_driver.py"}


@cache
def dlpack_device(datatypes: tuple[str, ...] = DATATYPES) -> Model:
    on_host = dlpack_roundtrip(datatypes)
    return replace(
        on_host,
        name="dlpack_device",
        purpose="Exposes GPU tensors that are misread, copied, or read before they are written.",
        outputs=(*on_host.outputs, *REPORT),
        files={"model.py": _FOLDER / "triton_model.py", **HELPERS, **CUDA_HELPER},
    )
