"""What a model takes that declares no inputs: from its file, or from its runtime's code."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.columns import Table
from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import is_folder, uncluttered
from pytest_servecheck.artifacts.python_source import parse_source
from pytest_servecheck.artifacts.tables import read_table
from pytest_servecheck.core.signature import InputHint
from pytest_servecheck.core.tensors import LONE_INPUT, TensorSpec
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.mlserver.entries import MODEL_FILES, Entry
from pytest_servecheck.servers.packaged.tables import table_among, taking

_READS_TEXT = re.compile(r"String(?:Request)?Codec\.decode|codec=String|json\.loads|b64decode")
_READS_NUMBERS = re.compile(r"Numpy(?:Request)?Codec\.decode|codec=Numpy")
_READS_A_FRAME = re.compile(r"PandasCodec\.decode|codec=Pandas|: (?:\w+\.)?DataFrame")
_READS_DATA = re.compile(r"(?:np|numpy)\.(?:as)?array\([\w.\[\]]+\.data\b")
# As `ast.unparse` writes a look-up among the inputs, and a test of one's name.
_NAMED = re.compile(r"inputs\w*(?:\(\w+\))?\['([\w.-]+)'\]|\.name == '([\w.-]+)'")
_TEXTS = re.compile(r"[Ll]ist\[str\]")
_AS_TEXT = InputHint(content_type="str")


def with_inputs(model: StoredModel, entry: Entry, repository: Path) -> StoredModel:
    methods = _methods(entry, repository)
    if "predict_stream" in methods and "predict" not in methods:
        model = replace(model, only_streams=True)
    if entry.settings.get("inputs"):
        return model
    table, code = _table(entry), "\n".join(map(ast.unparse, methods.values()))
    by_name = entry.parameters.get("content_type") == "pd" or bool(_READS_A_FRAME.search(code))
    if not by_name and (arguments := _decoded_arguments(methods.get("predict"))):
        return _taking_arguments(model, arguments, table)
    if table.columns:
        return taking(model, table, by_name=by_name)
    if _READS_NUMBERS.search(code):
        return replace(model, inputs=(TensorSpec(LONE_INPUT, "FP32", (-1, -1)),))
    if _READS_TEXT.search(code):
        return replace(model, inputs=(TensorSpec(LONE_INPUT, "BYTES", (1,)),))
    if _READS_DATA.search(code):
        names = dict.fromkeys("".join(each) for each in _NAMED.findall(code)) or (LONE_INPUT,)
        return replace(model, inputs=tuple(TensorSpec(name, "FP32", (-1,)) for name in names))
    return model


def _table(entry: Entry) -> Table:
    if (path := entry.artifact) is None:
        return Table()
    if not is_folder(path):
        return read_table(path)
    return Table() if entry.package in MODEL_FILES else table_among(uncluttered(path))


def _methods(entry: Entry, repository: Path) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    """Of the runtime, if that is a class of the user's with no base but MLServer's."""
    name, file = entry.implementation.rpartition(".")[2], entry.module(repository)
    with suppress(ReadError):
        for node in parse_source(file).body if file else ():
            if isinstance(node, ast.ClassDef) and node.name == name:
                is_whole = all(ast.unparse(each).endswith("MLModel") for each in node.bases)
                return {
                    each.name: each
                    for each in node.body
                    if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
                    and (is_whole or each.name != "predict_stream")
                }
    return {}


def _decoded_arguments(predict: ast.FunctionDef | ast.AsyncFunctionDef | None) -> dict[str, str]:
    """Each with its annotation. Source: mlserver/codecs/decorator.py in SeldonIO/MLServer."""
    if predict is None or not any("decode_args" in ast.unparse(n) for n in predict.decorator_list):
        return {}
    arguments = (*predict.args.args[1:], *predict.args.kwonlyargs)
    return {each.arg: ast.unparse(each.annotation) for each in arguments if each.annotation}


def _taking_arguments(model: StoredModel, arguments: dict[str, str], table: Table) -> StoredModel:
    texts = [name for name, annotation in arguments.items() if _TEXTS.search(annotation)]
    arrays = [name for name, annotation in arguments.items() if "ndarray" in annotation.lower()]
    if len(texts) + len(arrays) < len(arguments):
        return model
    width = len(table.columns) if table.columns and len(arrays) == 1 else -1
    inputs = tuple(
        TensorSpec(name, "BYTES", (-1,)) if name in texts else TensorSpec(name, "FP32", (-1, width))
        for name in arguments
    )
    return replace(model, inputs=inputs, hints=dict.fromkeys(texts, _AS_TEXT))
