"""HTTP messages, their content codings, and the headers that govern retries."""
