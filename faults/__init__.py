"""Faults, as pure changes to a whole response."""
