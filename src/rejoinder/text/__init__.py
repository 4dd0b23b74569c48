"""Words, sentences and languages of plain text, and how far two texts overlap."""
