"""Changes to a request or a response that keep all its other bytes."""
