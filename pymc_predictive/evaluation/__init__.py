"""Scores of predictives: KL loss, the price of a projection, and risk."""
