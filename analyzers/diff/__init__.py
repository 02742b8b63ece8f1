"""The structural comparison of two cassettes."""
