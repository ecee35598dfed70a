"""The files that `predict` and `refine` read and write."""
