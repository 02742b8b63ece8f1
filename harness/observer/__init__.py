"""Sees an agent's Python tools run, with no edit to the agent.

It runs on the agent's own Python, from 3.9, so it imports only the standard library and itself.
"""
