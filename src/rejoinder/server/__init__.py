"""HTTP: the OpenAI protocol, our own endpoint, and the page."""
