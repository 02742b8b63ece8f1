"""The sources, each of which can answer a request by itself."""
