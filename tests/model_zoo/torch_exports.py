"""Runs in the servers' environment: what real torch exports for each expression on stdin."""

import json
import runpy
import sys

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

capsules = runpy.run_path(sys.argv[1])


def exported(expression):
    tensor = eval(expression, {"torch": torch, "new": lambda *shape: torch.ones(shape)})
    taken = capsules["Consumer"](to_dlpack(tensor))
    start = taken.address and taken.address - tensor.untyped_storage().data_ptr()
    return {**taken.header(), "start": start if taken.managed.data else None}


def imported(storage, order):
    tensor = from_dlpack(capsules["Producer"](bytes(storage), order).__dlpack__())
    return {"dtype": str(tensor.dtype), "values": tensor.double().tolist()}


asked = json.load(sys.stdin)
answers = {
    "exported": [exported(expression) for expression in asked["export"]],
    "imported": [imported(*each) for each in asked["import"]],
}
print(json.dumps(answers))
