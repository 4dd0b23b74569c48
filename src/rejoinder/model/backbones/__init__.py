"""What reads and writes tokens: mostly thin wrappers around stock transformers models."""
