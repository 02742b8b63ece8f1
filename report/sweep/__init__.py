"""A sweep's result as text, JSON and JUnit."""
