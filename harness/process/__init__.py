"""Running the user's command, and pointing it at the proxy."""
