"""A Python model that keeps a core busy for about 5 ms a request, and can be made to leak."""

import timeit
from functools import cache

CONFIG = """backend: "python"
input { name: "x" data_type: TYPE_FP32 dims: [4] }
output { name: "y" data_type: TYPE_FP32 dims: [4] }
"""
_CODE = """import triton_python_backend_utils as pb

KEPT = []


class TritonPythonModel:
    def execute(self, requests):
        [request] = requests
        sum(range({turns}))
        {leak}
        x = pb.get_input_tensor_by_name(request, "x").as_numpy()
        return [pb.InferenceResponse([pb.Tensor("y", 2 * x)])]
"""
_WORK_S = 0.005


@cache
def _turns():
    """A fixed amount of work, so that a busy machine slows it as it would a real model."""
    return _WORK_S / min(timeit.repeat("sum(range(100_000))", number=1, repeat=50)) * 100_000


def write_model(repository, *, work=1.0, leak=0):
    (repository / "m/1").mkdir(parents=True)
    (repository / "m/config.pbtxt").write_text(CONFIG)
    kept = f'KEPT.append(bytearray(b"x" * {leak}))' if leak else ""
    code = _CODE.format(turns=round(_turns() * work), leak=kept)
    (repository / "m/1/model.py").write_text(code)
