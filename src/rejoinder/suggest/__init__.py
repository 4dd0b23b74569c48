"""From a conversation to a few replies: decoding candidates, weighing them and choosing."""
