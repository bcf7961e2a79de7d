"""Small models, a folder each: what it is for, its files, and its reference in NumPy.

A `triton_model.py` runs inside the server, so it keeps to Python 3.6 and NumPy. A
`plain_model.py` beside it is the same model for servers that wrap plain code: `predict(model,
inputs)` maps arrays to arrays by name, and `load(model)` is optional. `model` has `folder`,
`version` and `parameters`, and keeps what is set on it. Without one, those servers report the
model's checks as unsupported.
"""
