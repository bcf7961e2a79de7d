"""As `dlpack_roundtrip` and `dlpack_export`, with a real framework at the model's end."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.model_zoo.dlpack_export import dlpack_export
from pytest_servecheck.model_zoo.dlpack_roundtrip import (
    DATATYPES,
    HELPERS,
    REPORT,
    STORAGE,
    dlpack_roundtrip,
)

# Starts the error when the framework cannot do it even with a tensor of its own.
UNABLE = "The framework is unable: "

_FOLDER = Path(__file__).parent


@cache
def dlpack_framework(framework: str, datatypes: tuple[str, ...] = DATATYPES) -> Model:
    """One model for both directions, since an import takes seconds. See `bridges.BRIDGES`."""
    roundtrip, export = dlpack_roundtrip(datatypes), dlpack_export(datatypes)

    def reference(inputs: Tensors) -> Tensors:
        return (roundtrip if "storage" in inputs else export).expected(inputs)

    return Model(
        name=f"dlpack_{framework.replace('-', '_')}",
        purpose=f"Exposes what the server and {framework} disagree on in DLPack.",
        inputs=(*export.inputs, replace(STORAGE, optional=True)),
        outputs=(*roundtrip.outputs, *REPORT),
        files={
            "model.py": _FOLDER / "triton_model.py",
            "bridges.py": _FOLDER / "bridges.py",
            **HELPERS,
        },
        parameters={"framework": framework},
        sample=export.sample,
        reference=reference,
    )
