"""Predictive distributions from a PyMC model and its trace."""
