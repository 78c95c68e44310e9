"""A module for each family of operators. Each is imported for its `@rule` decorators."""
