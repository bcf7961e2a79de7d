"""Seeded ONNX and TorchScript models, and what NVIDIA's backends did with each."""
