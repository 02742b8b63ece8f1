"""Reads and writes the events of a stream, whatever its framing and envelope."""
