"""Parts of the standard library, written in Python for the interpreter to run. Nothing imports them."""
