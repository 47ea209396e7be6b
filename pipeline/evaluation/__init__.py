"""Episodes, the trainer and the evaluator: plain functions, with no jobs and no work folder."""
