"""Request keys, what may vary in them, and why one missed."""
