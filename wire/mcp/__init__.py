"""The Model Context Protocol, and the JSON-RPC beneath it."""
