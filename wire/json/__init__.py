"""JSON that is parsed without loss, and the means to point into it."""
