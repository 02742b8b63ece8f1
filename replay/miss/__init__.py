"""Explanations of a request that has no recording."""
