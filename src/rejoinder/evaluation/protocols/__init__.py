"""Ways of scoring replies: Rejoinder's own, and each paper's."""
