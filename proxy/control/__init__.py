"""The HTTP API under `/_retape/`."""
