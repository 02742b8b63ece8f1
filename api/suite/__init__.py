"""What the pytest plugin does once a suite uses it."""
