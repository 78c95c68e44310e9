"""The standard library in plain Python, for the interpreter to run. Nothing imports these."""
