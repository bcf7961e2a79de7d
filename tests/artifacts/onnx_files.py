"""ONNX models, written by the onnx package."""

import numpy as np
import onnx

WEIGHTS = np.arange(8, dtype=np.float32).reshape(4, 2)


def onnx_model(body="y = MatMul(x, w)", ports="(float[n, 4] x) => (float[n, 2] y)", **header):
    """A graph in ONNX's text syntax, with the weight `w`."""
    ir, opset, domain = header.get("ir", 7), header.get("opset", 12), header.get("domain")
    imports = f'"": {opset}' + (f', "{domain}": 1' if domain else "")
    model = onnx.parser.parse_model(
        f'<ir_version: {ir}, opset_import: [{imports}], producer_name: "maker">\n'
        f"main {ports} {{ {body} }}\n{header.get('functions', '')}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return model


def onnx_bytes(*arguments, **header):
    return onnx_model(*arguments, **header).SerializeToString()


def save_with_external_data(path, location="weights.bin"):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx_model(), path, save_as_external_data=True, location=location, size_threshold=0)
    return path.with_name(location)
