"""The method `best`, in NumPy, so that labelling loads no torch. docs/method.md explains it."""
