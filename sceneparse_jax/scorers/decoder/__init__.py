"""The default scorer: a decoder that sees a descriptor's tokens and the pixels, and configures itself from the data."""
