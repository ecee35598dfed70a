"""From descriptors to class scores."""
