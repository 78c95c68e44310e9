"""Reading ONNX files and their messages, for both the engines and the checks of graphs."""
