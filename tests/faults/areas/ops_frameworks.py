import pytest

from tests.faults import Fault
from tests.faults.common import pad_with_first_element

OPTIONS = ["--servecheck-frameworks=onnx,torch,tensorflow,paddle"]
MARKS = [pytest.mark.frameworks]

FAULTS = [Fault("ops.built-in", "wrong values", pad_with_first_element())]
