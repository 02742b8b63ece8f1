"""Searches in text and bytes."""
