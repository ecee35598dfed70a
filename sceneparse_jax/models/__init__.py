"""What a model is, and how each kind is trained."""
