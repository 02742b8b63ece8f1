"""Every stated limit, each set above what providers accept. docs/limits.md explains them."""

MIB = 1024 * 1024

# One request or response, after decompression.
BODY_BYTES = 512 * MIB
# The request line, or one header.
HEADER_BYTES = 256 * 1024
HEADER_COUNT = 1000
# Deeper JSON is handled as opaque bytes.
JSON_DEPTH = 200
CONNECT_SECONDS = 30
# How long a stream may send nothing. The least patient clients and gateways give up here.
SILENCE_SECONDS = 60
# Of processor time, for one flag's expressions on one body, and as much again for each MiB.
PATTERN_SECONDS = 1.0
