"""Readers for the recordings of other tools."""
