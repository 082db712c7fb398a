"""Training for the slide models. Scoring never imports this package."""
