"""Fit, parse, evaluate, refine, save and load: the only place where the parts meet."""
