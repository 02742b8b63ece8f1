"""Connections that carry many calls. Each call goes through the stack as an exchange."""
