"""Carrying out a call that has passed its rule."""
