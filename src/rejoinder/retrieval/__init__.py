"""What a team says again and again, and when. It holds only text that several customers were sent."""
