"""Tensors to scores, one method a file. docs/extending.md shows how to add one."""
