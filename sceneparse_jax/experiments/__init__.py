"""Experiments that give the figures in the docs."""
