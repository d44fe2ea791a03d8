"""The benchmark: encc beside ONNX Runtime, OpenVINO and PyTorch. bench/run starts it, and docs/speed.md explains it."""
