"""Stops a replayed agent from reaching the network by any way but the proxy."""
