"""All that predicting takes. An ONNX export carries a copy, so it imports only itself, numpy, regex and tokenizers."""
