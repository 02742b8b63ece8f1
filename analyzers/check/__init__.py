"""The contract check, which runs every rule over a cassette."""
