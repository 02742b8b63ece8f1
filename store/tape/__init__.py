"""The SQLite form of a cassette."""
