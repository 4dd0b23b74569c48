"""The most that the server takes. docs/serving.md states these."""

MOST_BODY_BYTES = 2**18
MOST_WAITING = 64  # requests, with those being answered
MOST_APPROVED_IN_A_REQUEST = 1000
