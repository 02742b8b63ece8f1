"""The ways in which a client's connection reaches the proxy."""
