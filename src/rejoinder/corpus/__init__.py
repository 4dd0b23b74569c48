"""Dialogues as text: reading, speakers, scrubbing, splitting, tokens, and what is counted from them."""
