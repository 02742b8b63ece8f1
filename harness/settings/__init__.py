"""The settings that stand in for flags."""
