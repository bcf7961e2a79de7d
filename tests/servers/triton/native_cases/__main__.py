"""Record what the Triton of SERVECHECK_TRITON_BIN does with generated models."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.servers.triton.native_cases.recording import RECORDING, record

# Cases of other seeds that once showed a difference.
FOUND = ["onnx-90417-15", "onnx-90417-21", "onnx-90417-48", "onnx-90417-61", "onnx-90417-99"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("command", choices=["record"])
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--onnx", type=int, default=150, help="how many ONNX cases")
parser.add_argument("--torch", type=int, default=80, help="how many TorchScript cases")
options = parser.parse_args()
if not (binary := os.environ.get("SERVECHECK_TRITON_BIN")):
    parser.error("Set SERVECHECK_TRITON_BIN to a tritonserver that has NVIDIA's backends.")

counts = {"onnx": options.onnx, "torch": options.torch}
names = [f"{kind}-{options.seed}-{at}" for kind, count in counts.items() for at in range(count)]
names += [name for name in FOUND if name not in names]
with tempfile.TemporaryDirectory() as scratch:
    RECORDING.write_text("".join(record(binary, names, Path(scratch))))
print(f"Recorded {len(names)} cases in {RECORDING}.")
