"""The stages, each of which wraps a source and watches or changes its answers."""
