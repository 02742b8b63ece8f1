"""JSON Schema validation of tool arguments."""
