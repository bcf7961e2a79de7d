"""A toy that stands for your server: `server.py REPOSITORY HOST PORT`.

It speaks a little of the Open Inference Protocol, as JSON over HTTP, for INT32 alone.
"""

import json
import runpy
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

REPOSITORY, HOST, PORT = sys.argv[1:]
MODELS = {}


def infer(name, request):
    inputs = {
        each["name"]: np.array(each["data"], np.int32).reshape(each["shape"])
        for each in request["inputs"]
    }
    outputs = [
        {"name": key, "datatype": "INT32", "shape": array.shape, "data": array.ravel().tolist()}
        for key, array in MODELS[name]["predict"](None, inputs).items()
    ]
    return {"model_name": name, "outputs": outputs}


def route(path, body):
    match path.split("/")[2:]:
        case []:
            return 200, {"name": "tiny", "version": "1.0.0", "extensions": []}
        case ["health", "live" | "ready"]:
            return 200, {}
        case ["repository", "index"]:
            return 200, list(MODELS)
        case ["repository", "models", name, "load"]:
            MODELS[name] = runpy.run_path(str(Path(REPOSITORY, name, "plain_model.py")))
            return 200, {}
        case ["models", name, "ready"] if name in MODELS:
            return 200, {}
        case ["models", name, "infer"] if name in MODELS:
            return 200, infer(name, json.loads(body))
    return 404, {"error": f"{path} is not here"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, document = route(self.path, body)
        except (KeyError, TypeError, ValueError) as error:
            status, document = 400, {"error": str(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_GET = do_POST


ThreadingHTTPServer((HOST, int(PORT)), Handler).serve_forever()
