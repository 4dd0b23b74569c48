"""The most that the server takes. docs/serving.md states these."""

MOST_CHARACTERS = 500_000  # of a conversation. Chatwoot sends up to 400,000
MOST_BODY_BYTES = 5 * 2**20  # JSON may spell one character in 12 bytes
MOST_MESSAGES = 20_000
MOST_WAITING = 64  # requests, with those being answered
MOST_APPROVED_IN_A_REQUEST = 1000
PATIENCE_SECONDS = 2.0  # if the queue would take the network longer, the memory answers alone
