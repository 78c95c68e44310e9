"""Reading a call's inputs and attributes, and checking them by the operator's rule."""
