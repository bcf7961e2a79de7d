"""The well-known packages that a model's code cannot do without."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_servecheck.artifacts.python_source import (
    local_module,
    parse_with_local_modules,
    top_modules,
)

# Later releases have no pkg_resources.
SETUPTOOLS = "setuptools<82"
# By module. No other name is looked up in an index, where anybody may have taken it.
_PACKAGES = {
    **{
        name: name
        for name in (
            *("catboost", "einops", "jax", "joblib", "librosa", "lightgbm", "nltk", "numba"),
            *("numpyro", "onnx", "pandas", "polars", "pyarrow", "pydantic", "regex", "requests"),
            *("safetensors", "scipy", "sentencepiece", "shapely", "soundfile", "tiktoken"),
            *("tokenizers", "tqdm", "transformers", "xgboost"),
        )
    },
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "huggingface_hub": "huggingface-hub",
    "pkg_resources": SETUPTOOLS,
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# A local server may have pinned versions of these.
_FRAMEWORKS = ("onnxruntime", "tensorflow", "torch", "torchvision")
# Named in advice, and never installed unasked.
_OTHERS = {
    **{name: name for name in (*_FRAMEWORKS, "boto3", "numpy", "redis", "spacy", "torchaudio")},
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "grpc": "grpcio",
    "jwt": "pyjwt",
    "paddle": "paddlepaddle",
    "sentence_transformers": "sentence-transformers",
    "slugify": "python-slugify",
}
# A model that imports one cannot do without a GPU.
GPU_MODULES = ("cupy", "tensorrt", "pycuda")


def package_with(module: str) -> str:
    """Empty for a module that is not well known, since its package may have any name."""
    return _PACKAGES.get(module) or _OTHERS.get(module, "")


def packages_imported(
    entries: Iterable[Path], roots: Iterable[Path] = (), *, with_frameworks: bool = False
) -> tuple[str, ...]:
    """By these files, or by the model's own modules, which lie near them or in `roots`."""
    known = _PACKAGES | {name: name for name in _FRAMEWORKS if with_frameworks}
    found = {
        known[module]
        for entry in entries
        for tree in parse_with_local_modules(entry).values()
        if isinstance(tree, ast.Module)
        for module in _unguarded(tree)
        if module in known and not local_module(module, (entry.parent, *roots))
    }
    return tuple(sorted(found))


def _unguarded(tree: ast.Module) -> Iterator[str]:
    """What a `try` imports may be optional, and the code would take another path with it."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        yield from top_modules(node)
        if not isinstance(node, ast.Try | ast.expr):
            pending += ast.iter_child_nodes(node)
