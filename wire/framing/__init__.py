"""The ways in which a response body is divided into events."""
