- id: shapeful-check
  name: shapeful check
  description: Find impossible shapes and dtypes in ONNX models
  entry: shapeful check
  language: python
  files: \.onnx$
