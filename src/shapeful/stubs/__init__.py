"""Stubs: subclasses of `sf.Model` whose annotations say what one model takes and gives."""
