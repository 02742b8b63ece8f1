"""The adapter for Gemini's generateContent."""
