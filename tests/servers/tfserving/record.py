"""Record the tape again, from a real server. It needs the extra `tfserving`.

python -m tests.servers.tfserving.record PATH/tensorflow_model_server
"""

import sys
import tempfile
from pathlib import Path

from tests.servers.tfserving.running import run_on_tape

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = run_on_tape(Path(folder), "record", program=Path(sys.argv[1]).absolute())
    print(run.output)
    sys.exit(run.exit_code)
