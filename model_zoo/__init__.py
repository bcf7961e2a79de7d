"""Small models, a folder each: what it is for, its files, and its reference in NumPy.

A `triton_model.py` runs inside the server, so it keeps to Python 3.6 and NumPy.
"""
