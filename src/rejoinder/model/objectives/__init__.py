"""Loss terms, each computed per reply."""
