"""What `retape mcp` and its run say to each other, after a CONNECT to `SHIM_HOST`.

The shim opens with one line of JSON. From then on, each line begins with one of these bytes.
"""

from enum import Enum

SHIM_HOST = "stdio.retape.invalid"


class Line(bytes, Enum):
    """What a line holds."""

    # A message from the client or for it, and the same for the server.
    CLIENT = b"C"
    SERVER = b"S"
    # That one has closed its output.
    CLIENT_END = b"c"
    SERVER_END = b"s"
    # Start the server, with these variables as JSON. One that is null is to be unset.
    START = b"+"
    # Why the shim cannot serve.
    FAILURE = b"!"
