"""Every setting of a recipe. Model folders store these, so a new setting's default must keep the old behaviour.

`reply.engine` is the exception: it changes only how the same weights are run.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Entries = Annotated[  # on the command line, separated by commas
    tuple[str, ...], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BackboneSettings(_Settings):
    # unified: one BERT stack that both reads and writes. slotted: BERT encoders, and a decoder with memory slots.
    # none: there is no network, and the memory answers alone.
    kind: Literal["causal", "seq2seq", "unified", "slotted", "recurrent", "none"] = "causal"
    base: str = ""  # a hub name or a folder; empty starts from nothing
    encoder_base: str = ""  # likewise for the encoders of a slotted backbone that has a base
    adapter_rank: int = Field(default=16, ge=0, le=1024)  # of the LoRA adapters on a base; 0 trains its own weights
    frozen_share: float = Field(default=0.4, ge=0, lt=1)  # of a base's layers, from the bottom, left as they are
    width: int = Field(default=256, ge=8, le=8192)  # this and the next four apply without a base
    layers: int = Field(default=4, ge=1, le=128)
    heads: int = Field(default=4, ge=1)
    vocabulary: int = Field(default=4096, ge=260, le=2**18)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    activation: Literal["gelu", "relu"] = "gelu"  # of BART's and BERT's layers, without a base
    copying: bool = False  # a pointer into the context, for a causal backbone
    speaker_marks: bool = True
    decoder_reads_context: bool = False  # otherwise a slotted backbone's decoder knows only z
    pooling: Literal["first", "mean"] = "first"  # of a slotted backbone's encoders: the [CLS] state, or the mean state
    context_tokens: int = Field(default=192, ge=8, le=4096)
    context_turns: int = Field(default=0, ge=0)  # 0 for as many as fit
    reply_tokens: int = Field(default=64, ge=4, le=1024)

    @model_validator(mode="after")
    def _is_buildable(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be an even multiple of heads")
        if self.base and self.kind in ("recurrent", "none"):
            raise ValueError(f"a backbone of the kind {self.kind} cannot start from a base model")
        if self.base and self.kind == "slotted" and not self.encoder_base:
            raise ValueError("a slotted backbone with a base also needs an encoder_base")
        return self


class LatentSettings(_Settings):
    codes: int = Field(default=0, ge=0, le=4096)
    gaussian: bool = False
    gaussian_size: int = Field(default=16, ge=1, le=1024)  # the systems of Sun et al. use their width instead
    # How the continuous latent is made: the backbone's own way, or that of GVT, SVT, TCVAE or iVAE.
    # With "acts" there is none, and the codes are the named acts.
    form: Literal["usual", "acts", "global", "sequential", "pooled", "implicit"] = "usual"
    scale: float = Field(default=1.0, gt=0)  # of z + H[k] against an encoder-decoder's memory
    residual: bool = False  # a CVAE's posterior is its prior plus a correction
    into_input: bool = True  # this and the next two are TCVAE's ways of injecting z
    into_attention: bool = True
    into_output: bool = True


class LossSettings(_Settings):
    reply: float = Field(default=1.0, ge=0)
    coded_reply: float = Field(default=1.0, ge=0)
    prior: float = Field(default=1.0, ge=0)
    recognition: float = Field(default=1.0, ge=0)
    contrastive: float = Field(default=0.0, ge=0)
    fit: float = Field(default=1.0, ge=0)  # of judged replies, for a system with acts
    hard_negatives: int = Field(default=0, ge=0, le=64)  # mined for each reply, beside the batch's other replies
    groupwise: float = Field(default=0.0, ge=0)  # GCL's loss, against a reference model that is trained first
    separation_tokens: int = Field(default=0, ge=0)  # of a reply, by which its code is picked; 0 for all
    bag_of_words: float = Field(default=0.0, ge=0)
    code_usage: float = Field(default=0.0, ge=0)  # of how unevenly a batch uses PLATO's codes
    kl: float = Field(default=1.0, ge=0)
    kl_delay: float = Field(default=0.0, ge=0, le=1)  # the share of the run before the KL's weight begins to rise
    kl_threshold: float = Field(default=0.0, ge=0)  # nats that each dimension of a CVAE's z may carry for free
    kl_allowance: float = Field(default=0.0, ge=0)  # nats of a reply's KL that cost a tenth of its weight
    kl_curve: Literal["linear", "tanh"] = "linear"
    kl_anneal: float = Field(default=0.5, ge=0, le=1)  # the share of the run over which the KL's weight rises from 0
    relaxed_kl_replies: int = Field(default=0, ge=0)  # n in the relaxed KL; 0 uses the plain KL


class TrainingSettings(_Settings):
    minutes: float = Field(default=20.0, gt=0)
    steps: int = Field(default=0, ge=0)  # if set, the run is this long whatever the clock says
    most_epochs: float = Field(default=0, ge=0)  # ends a timed run on a small corpus sooner; 0 for no limit
    # Validations without a gain before stopping. With 0 a run never stops early, and keeps its last weights.
    patience: int = Field(default=4, ge=0)
    batch_tokens: int = Field(default=2048, ge=16)
    validation_tokens: int = Field(default=16_000, ge=16)
    learning_rate: float = Field(default=1e-3, gt=0)  # AdamW, for the backbone
    matrix_learning_rate: float = Field(default=0.0, ge=0)  # if set, Muon trains the backbone's inner matrices instead
    latent_learning_rate: float = Field(default=3e-3, gt=0)  # AdamW, for all else
    weight_decay: float = Field(default=0.01, ge=0)
    checked_replies: int = Field(default=0, ge=0)  # the most validation replies for calibrating, and against lookup
    from_starter: bool = False  # begin with the starter's adapters, if the base is the one that it adapts
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    checkpoint_seconds: float = Field(default=45.0, ge=0)


class StageSettings(_Settings):
    """What some recipes train first. A stage's steps default to `training.steps`, or else to a share of the minutes."""

    reference_steps: int = Field(default=0, ge=0)
    last_steps: int = Field(default=0, ge=0)  # of a bundled model's third stage
    matcher_steps: int = Field(default=0, ge=0)
    matcher_width: int = Field(default=200, ge=4, le=2048)
    matcher_turns: int = Field(default=10, ge=1, le=64)
    matcher_words: int = Field(default=50, ge=4, le=256)  # of a turn
    pool: int = Field(default=32, ge=6, le=4096)  # the candidates that the matcher ranks for each pair


class PrivacySettings(_Settings):
    scrub: bool = False  # private values and rare words become placeholders
    keep: Entries = ()  # except these


class ReplySettings(_Settings):
    """How many candidates come from each source, and how the replies are chosen among them."""

    memory: bool = False  # the team's own sentences and phrases answer. The next three are the network's part in that
    scoring: bool = False  # it weighs the memory's replies
    writing: bool = False  # it writes further ones
    typing_share: float = Field(default=0.0, ge=0, lt=1)  # of the probability of a completion's next word
    codes: int = Field(default=0, ge=0, le=256)  # one greedy reply for each of the likeliest codes
    samples: int = Field(default=0, ge=0, le=256)
    beams: int = Field(default=0, ge=0, le=256)
    least_fit: float = Field(default=0.0, ge=0, le=1)  # with acts, the chance of being sendable that a reply needs
    temperature: float = Field(default=0.7, gt=0)
    top_k: int = Field(default=40, ge=1)
    diversity: float = Field(default=0.0, ge=0)  # if set, what a beam pays for taking the same token as another
    fit_weight: float = Field(default=0.0, ge=0)  # of the contrastive score in set choice
    fluency_weight: float = Field(default=0.0, ge=0)  # the overlap that one nat of surprise per token costs a reply
    choice: Literal["set", "acts", "fit", "likelihood", "order"] = "set"
    engine: Literal["fast", "plain"] = "fast"  # int8 on the CPU where the system allows it, or torch in fp32
    slots: bool = False  # invented numbers, prices, dates and times become blanks
    polite: bool = False  # offensive replies are withheld
    blocked: Entries = ()  # and so are replies with these words
    least_confidence: float = Field(default=0.0, ge=0, le=1)  # below which a calibrated model keeps quiet
    # The next three draw on what only folders of formats 1 to 4 hold, in place of a memory.
    stock: int = Field(default=0, ge=0, le=256)  # replies that recur in the training data
    precedents: int = Field(default=0, ge=0, le=12)  # on a small log, those that followed similar conversations
    phrase_weight: float = Field(default=0.0, ge=0)  # of each likely kind's usual phrases, against 1 for the candidates
    echo_weight: float = Field(default=0.0, ge=0)  # likewise of the last turns' words

    @model_validator(mode="after")
    def _has_candidates(self) -> Self:
        if not self.codes + self.samples + self.beams and not self.memory:
            raise ValueError("without memory, one of codes, samples and beams must be above 0")
        return self


# The latents and loss terms that each kind of backbone and form of latent can take, and those it cannot do without.
_PARTS = {
    ("none", "usual"): (set(), set()),
    ("causal", "usual"): ({"codes", "gaussian", "contrastive", "groupwise"}, set()),
    ("causal", "acts"): ({"contrastive"}, set()),
    ("causal", "pooled"): ({"gaussian"}, {"gaussian"}),
    ("seq2seq", "usual"): ({"codes", "gaussian", "relaxed_kl_replies", "bag_of_words", "groupwise"}, set()),
    ("seq2seq", "global"): ({"gaussian", "bag_of_words"}, {"gaussian"}),
    ("seq2seq", "sequential"): ({"gaussian", "bag_of_words"}, {"gaussian"}),
    ("unified", "usual"): ({"codes", "gaussian", "bag_of_words"}, {"codes"}),
    ("slotted", "usual"): ({"gaussian", "contrastive", "hard_negatives", "bag_of_words", "kl_threshold"}, {"gaussian"}),
    ("recurrent", "usual"): (
        {"gaussian", "contrastive", "hard_negatives", "bag_of_words", "kl_threshold"},
        {"gaussian"},
    ),
    ("recurrent", "implicit"): ({"gaussian"}, {"gaussian"}),
}


class Recipe(_Settings):
    name: str
    backbone: BackboneSettings = BackboneSettings()
    latent: LatentSettings = LatentSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    stages: StageSettings = StageSettings()
    privacy: PrivacySettings = PrivacySettings()
    reply: ReplySettings = ReplySettings(beams=6, choice="likelihood")

    @property
    def has_acts(self) -> bool:
        return self.latent.form == "acts"

    @property
    def has_network(self) -> bool:
        return self.backbone.kind != "none"

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        kind, latent, loss = self.backbone.kind, self.latent, self.loss
        if (kind, latent.form) not in _PARTS:
            raise ValueError(f"latent.form {latent.form} does not go with a {kind} backbone")
        possible, needed = _PARTS[kind, latent.form]
        for section, values in (("latent", latent), ("loss", loss)):
            for part, value in values:
                if value and part not in possible and any(part in parts for parts, _ in _PARTS.values()):
                    raise ValueError(f"{section}.{part} does not go with a {kind} backbone and a {latent.form} latent")
                if part in needed and not value:
                    raise ValueError(f"a {kind} backbone with a {latent.form} latent needs {section}.{part}")
        if (kind, latent.form) == ("causal", "usual") and latent.gaussian and not latent.codes:
            raise ValueError("on a causal backbone latent.gaussian is added to a code, so latent.codes must be above 0")
        if self.backbone.base and latent.form in ("global", "sequential"):
            raise ValueError(f"a {latent.form} latent cannot start from a base model")
        if loss.groupwise and (latent.codes or latent.gaussian):
            raise ValueError("loss.groupwise needs exact likelihoods, so no latent")
        if self.has_acts and self.backbone.copying:
            raise ValueError("backbone.copying does not go with acts")
        if self.reply.choice == ("set" if self.has_acts else "acts"):
            raise ValueError(f"reply.choice {self.reply.choice} does not go with a {latent.form} latent")
        if self.reply.memory and ((kind, latent.form) not in (("causal", "usual"), ("none", "usual"))):
            raise ValueError(f"reply.memory does not go with a {kind} backbone and a {latent.form} latent")
        if not self.has_network and not self.reply.memory:
            raise ValueError("without a network, reply.memory must be true")
        if loss.hard_negatives > self.stages.pool // 2:
            raise ValueError("loss.hard_negatives can be at most half of stages.pool")
        return self
