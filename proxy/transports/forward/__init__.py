"""The forward proxy on the server's own port, for all that does not come by a base URL."""
