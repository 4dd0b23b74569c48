"""Names and numbers that the networks share with code that runs without torch."""

NO_CODE = -1
UNUSED = -1  # the intent of a code that clustering left empty

# The names of stored weights.
NETWORK = "backbone.network"  # where a system keeps its stock model
EMBEDDINGS = f"{NETWORK}.model.embed_tokens.weight"
INTENTS = "kinds.prior.intents"
ACT_EMBEDDINGS = "acts.embeddings"
ACT_OVERLAP = "acts.overlap"
ACT_RECOGNISER = "acts.recogniser"

ADAPTER_SCALE = 2  # LoRA's alpha over its rank
FIT_LIKELIHOOD_WEIGHT = 0.2  # the fit score is the fit head's output plus this times the reply's log-probability

POINTER_KEY_SIZE = 64
POINTER_BIAS = -4.0  # so that training starts with little copying
POINTER_BONUS = 3.0  # added to the learned bonus of a position that continues the phrase being written


def contrast_scale(reply_size: int) -> float:
    """Return the factor on the inner product in the contrastive score."""
    return 1 / reply_size**0.5 / 4
