"""What providers send besides turns: errors, model lists and signatures."""
