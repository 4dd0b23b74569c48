"""The server's limits, which docs/serving.md states."""

MAX_CHARACTERS = 500_000  # of a conversation. Chatwoot sends up to 400,000
MAX_BODY_BYTES = 5 * 2**20  # JSON may spell one character in 12 bytes
MAX_MESSAGES = 20_000
MAX_WAITING = 64  # requests, including those being answered
MAX_APPROVED_IN_A_REQUEST = 1000
PATIENCE_SECONDS = 2.0  # if the queue would take the network longer, the memory answers alone
