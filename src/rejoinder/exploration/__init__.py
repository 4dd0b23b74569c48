"""A trained model's latents, opened up for study: priors, posteriors, and decoding from chosen values."""
