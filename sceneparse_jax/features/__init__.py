"""From an image to vectors: descriptors on a grid of cells, the models that score them, and features of regions."""
