"""Reading ONNX files and their messages, for both the engines and the checks of graphs.

    model = loading.read_outline("net.onnx")     # a ModelProto, with its large weights left empty

`wire` skips those weights, and `protos` turns ONNX's types into ours.
"""
