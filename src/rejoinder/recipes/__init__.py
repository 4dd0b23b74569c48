"""A recipe names a backbone, a latent, loss terms and a way of choosing replies. Each TOML file here is one."""
