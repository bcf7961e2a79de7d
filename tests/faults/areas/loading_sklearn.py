from tests.faults import Fault
from tests.faults.common import pad_with_first_element

# Triton has no runtime for these models.
OPTIONS = ["--servecheck-target=kserve+local:0.21.0"]

FAULTS = [Fault("loading.sklearn-answers:http-json", "wrong values", pad_with_first_element())]
