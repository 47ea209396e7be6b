"""Flags to jobs: the fewshot-video command and the Luigi tasks, from one list of commands."""
