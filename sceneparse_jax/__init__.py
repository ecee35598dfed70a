"""A scene parser: pixel labels, a parse tree and a scene class, under hard rules."""
