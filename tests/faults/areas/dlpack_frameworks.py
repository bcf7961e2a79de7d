import pytest

from tests.faults import Fault
from tests.faults.common import pad_with_first_element

OPTIONS = ["--servecheck-frameworks=onnx,torch,tensorflow,paddle"]
MARKS = [pytest.mark.frameworks]

FAULTS = [
    Fault("dlpack.framework-accepted:torch-capsule", "wrong values", pad_with_first_element()),
    Fault("dlpack.framework-views:torch-stepped", "wrong values", pad_with_first_element()),
]
