"""A backbone, latents and objectives joined into something that trains and answers."""
