"""One adapter for each protocol, which translates it to and from the neutral model."""
