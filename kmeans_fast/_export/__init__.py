"""Writes a fitted model as SQL or as an ONNX graph. This needs the `export` extra."""
