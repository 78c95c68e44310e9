"""Python itself: its builtins, and the parts of its standard library that model code uses."""
