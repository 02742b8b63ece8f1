"""The name that playback imports."""

from .units import Step as Step
