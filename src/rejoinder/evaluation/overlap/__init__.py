"""The reference-based metrics of the two papers, computed as their scripts do."""
