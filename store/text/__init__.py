"""The text form of a cassette."""
