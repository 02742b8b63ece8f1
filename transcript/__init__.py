"""A run, parsed once into conversations, attempts and calls."""
