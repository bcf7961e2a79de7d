"""SavedModel and GraphDef files, in a TensorFlow session."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from . import base, fields
from .base import ModelPorts, Port, Refused
from .tensorflow_api import DTYPES, Session

_GRAPHDEF = "tensorflow_graphdef"
_DEFAULT_SIGNATURE = "serving_default"


class LoadedModel(base.LoadedModel):
    def __init__(self, folder: Path, config: Any) -> None:
        self._session = session = Session(fields.op_libraries(config))
        if config["platform"] == _GRAPHDEF:
            path = base.model_file(folder, config, "model.graphdef")
            session.load_graph(base.on_disk(path).read_bytes())
            self._feeds = {name: session.find(name) for name in fields.input_names(config)}
            names = [each["name"] for each in config["output"]]
            names += [each["output_name"] for each in fields.states_of(config)]
            self._fetches = {name: session.find(name) for name in names}
            return
        path = base.model_file(folder, config, "model.savedmodel")
        graph = session.load_saved_model(path, fields.parameter(config, "TF_GRAPH_TAG", "serve"))
        chosen = graph.signature_def[_signature_name(graph.signature_def, config)]
        self._feeds = {name: session.find(info.name) for name, info in chosen.inputs.items()}
        self._fetches = {name: session.find(info.name) for name, info in chosen.outputs.items()}
        self.signature = ModelPorts(_ports(chosen.inputs), _ports(chosen.outputs))

    @staticmethod
    def completes(config: Any) -> bool:
        return bool(config["platform"] != _GRAPHDEF)

    def run(self, inputs: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        feeds = [(self._feeds[name], array) for name, array in inputs.items()]
        outputs = self._session.run(feeds, [self._fetches[name] for name in wanted])
        return {name: outputs[index] for index, name in enumerate(wanted)}


def _signature_name(signatures: Any, config: Any) -> str:
    offered = sorted(name for name in signatures if not name.startswith("__"))
    name = fields.parameter(config, "TF_SIGNATURE_DEF", _DEFAULT_SIGNATURE)
    if name in offered:
        return name
    if name == _DEFAULT_SIGNATURE and len(offered) == 1:
        return str(offered[0])
    raise Refused(f"The model has no signature '{name}'. It has: {', '.join(offered) or 'none'}.")


def _ports(infos: Any) -> dict[str, Port]:
    return {name: _port(infos[name]) for name in sorted(infos)}


def _port(info: Any) -> Port:
    datatype = base.datatype_of(DTYPES[info.dtype]) if info.dtype in DTYPES else "TYPE_INVALID"
    shape = info.tensor_shape
    return Port(datatype, None if shape.unknown_rank else tuple(axis.size for axis in shape.dim))
