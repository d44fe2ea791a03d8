"""Random valid models, on which the library, the evaluator and ONNX Runtime must agree. See docs/testing.md."""
