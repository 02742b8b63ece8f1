"""What `retape show` prints."""
