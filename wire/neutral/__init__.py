"""The model of a conversation that all protocols share."""
