"""The HTTP server: OpenAI's protocols, our own endpoints, and the page."""
