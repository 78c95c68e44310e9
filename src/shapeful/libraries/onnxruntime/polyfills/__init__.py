"""Python for the interpreter to run. shapeful itself never imports it."""
