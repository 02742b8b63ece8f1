"""Finds secrets, and keeps them out of everything that is stored or printed."""
