"""Discrete and continuous latent variables."""
