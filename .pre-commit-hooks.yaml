- id: shapeful-check
  name: shapeful check
  description: Find wrong shapes and dtypes in Python files, notebooks and ONNX models
  entry: shapeful check
  language: python
  files: \.(py|ipynb|onnx)$
  # The command uses all cores by itself.
  require_serial: true
