"""A policy as it is deployed: an ONNX file, and a YAML file that says what it sees, what it commands and what for."""
