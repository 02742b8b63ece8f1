"""The gate's result as text, JSON and JUnit."""
