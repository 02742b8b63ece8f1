"""`--https`: a forward proxy on the server's own port, for clients whose base URL is fixed."""
