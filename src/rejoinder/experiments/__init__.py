"""The tables and figures of both papers, from corpus to report."""
