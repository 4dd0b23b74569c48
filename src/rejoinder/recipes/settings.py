"""Every setting of a recipe, with its default. A recipe file has a table for each section of `Recipe`.

Model folders store these settings, and a run's identity is a hash of those that are set, in the order in which they
stand here. So a new setting's default must change nothing, and a changed default belongs in `store/migration.py`.
"""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# A list of strings. On the command line, they are separated by commas.
Entries = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BackboneSettings(_Settings):
    """The network that reads the conversation and writes a reply."""

    # causal: a decoder alone. seq2seq: an encoder and a decoder. unified: one BERT stack that both reads and writes.
    # slotted: BERT encoders, and a decoder with memory slots. recurrent: GRUs. none: the memory answers alone.
    kind: Literal["causal", "seq2seq", "unified", "slotted", "recurrent", "none"] = "causal"
    # The pretrained model to start from, as a hub name or a folder. If it is empty, the network starts from nothing.
    base: str = ""
    # The BERT from which the encoders of a slotted backbone start, if it has a base.
    encoder_base: str = ""
    # The rank of the LoRA adapters on a base. With 0, the base's own weights are trained.
    adapter_rank: int = Field(default=16, ge=0, le=1024)
    # The share of a base's layers, from the bottom, that training leaves as they are.
    frozen_share: float = Field(default=0.4, ge=0, lt=1)
    # The size of the hidden states, without a base.
    width: int = Field(default=256, ge=8, le=8192)
    # The number of layers in each stack, without a base.
    layers: int = Field(default=4, ge=1, le=128)
    # The number of attention heads, without a base.
    heads: int = Field(default=4, ge=1)
    # The most tokens that the tokenizer learns, without a base.
    vocabulary: int = Field(default=4096, ge=260, le=2**18)
    # The dropout rate, without a base.
    dropout: float = Field(default=0.0, ge=0, lt=1)
    # The activation function of BART's and BERT's layers, without a base.
    activation: Literal["gelu", "relu"] = "gelu"
    # Whether a causal backbone has a pointer that copies tokens from the context.
    copying: bool = False
    # Whether each turn begins with a mark that says who speaks.
    speaker_marks: bool = True
    # Whether a slotted backbone's decoder reads the context. Otherwise it knows only z.
    decoder_reads_context: bool = False
    # What a slotted backbone's encoders give for a text: the [CLS] state, or the mean state.
    pooling: Literal["first", "mean"] = "first"
    # The most tokens of the conversation that are read. Unless it is set, a model with a memory fits it to the log.
    context_tokens: int = Field(default=192, ge=8, le=4096)
    # The most turns that are read, or 0 for as many as fit.
    context_turns: int = Field(default=0, ge=0)
    # The most tokens of a reply. Unless it is set, a model with a memory fits it to the log.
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
    """The latent variables that steer a reply: a discrete code, a continuous z, both or neither."""

    # The number of codes, each of which stands for one kind of reply. With 0, there is no discrete latent.
    codes: int = Field(default=0, ge=0, le=4096)
    # Whether there is a continuous latent z.
    gaussian: bool = False
    # The number of dimensions of z. The systems of Sun et al. use their width instead.
    gaussian_size: int = Field(default=16, ge=1, le=1024)
    # How z is made. usual: in the backbone's own way. global: as in GVT. sequential: as in SVT. pooled: as in TCVAE.
    # implicit: as in iVAE. acts: there is no z, and the codes are the named acts.
    form: Literal["usual", "acts", "global", "sequential", "pooled", "implicit"] = "usual"
    # The factor on z + H[k], the hybrid latent that is added to an encoder-decoder's memory.
    scale: float = Field(default=1.0, gt=0)
    # The size of the first means of Sun et al.'s posterior. A decoder seldom learns to read a z that begins as noise.
    first_gain: float = Field(default=4.0, ge=0)
    # Whether a CVAE's posterior is its prior plus a correction.
    residual: bool = False
    # Whether TCVAE adds z to the input embeddings.
    into_input: bool = True
    # Whether TCVAE's attention reads z.
    into_attention: bool = True
    # Whether TCVAE adds z to the output.
    into_output: bool = True


class LossSettings(_Settings):
    """The weights of the loss terms, and how the KL's weight changes during a run."""

    # The weight of the reply's negative log-likelihood.
    reply: float = Field(default=1.0, ge=0)
    # The weight of the reply's negative log-likelihood under its code, on a causal backbone.
    coded_reply: float = Field(default=1.0, ge=0)
    # The weight of predicting a reply's code from the context.
    prior: float = Field(default=1.0, ge=0)
    # The weight of recognising a reply's code from the reply.
    recognition: float = Field(default=1.0, ge=0)
    # The weight of picking out a context's true reply among others. With 0, the model has no contrastive score.
    contrastive: float = Field(default=0.0, ge=0)
    # The weight of telling sendable replies from unsendable ones, for a system with acts.
    fit: float = Field(default=1.0, ge=0)
    # The number of wrong replies that are mined for each true one, beside the batch's other replies.
    hard_negatives: int = Field(default=0, ge=0, le=64)
    # The weight of GCL's loss, against a reference model that is trained first.
    groupwise: float = Field(default=0.0, ge=0)
    # The number of a reply's first tokens by which self-separation picks its code, or 0 for all.
    separation_tokens: int = Field(default=0, ge=0)
    # The weight of predicting the reply's tokens in any order.
    bag_of_words: float = Field(default=0.0, ge=0)
    # The weight of how unevenly a batch uses PLATO's codes.
    code_usage: float = Field(default=0.0, ge=0)
    # The full weight of the KL divergence between z's posterior and its prior.
    kl: float = Field(default=1.0, ge=0)
    # The share of the run that passes before the KL's weight begins to rise.
    kl_delay: float = Field(default=0.0, ge=0, le=1)
    # Free bits: the nats that each dimension of a CVAE's z may carry at no cost.
    kl_threshold: float = Field(default=0.0, ge=0)
    # The nats of a reply's KL that cost only a tenth of the KL's weight.
    kl_allowance: float = Field(default=0.0, ge=0)
    # The shape of the rise of the KL's weight.
    kl_curve: Literal["linear", "tanh"] = "linear"
    # The share of the run over which the KL's weight rises from 0.
    kl_anneal: float = Field(default=0.5, ge=0, le=1)
    # The number of replies n in the relaxed KL of Sun et al. With 0, the plain KL is used.
    relaxed_kl_replies: int = Field(default=0, ge=0)


class TrainingSettings(_Settings):
    """How long a run is, and how it is optimised."""

    # The time budget of the run.
    minutes: float = Field(default=20.0, gt=0)
    # If it is set, the run takes this many steps, whatever the clock says.
    steps: int = Field(default=0, ge=0)
    # The most epochs of a timed run, which ends one on a small corpus sooner. With 0, there is no limit.
    most_epochs: float = Field(default=0, ge=0)
    # The validations without a gain after which a run stops. With 0, it never stops early, and keeps its last weights.
    patience: int = Field(default=4, ge=0)
    # The most tokens in a batch, padding included.
    batch_tokens: int = Field(default=2048, ge=16)
    # About how many held-out tokens each validation reads.
    validation_tokens: int = Field(default=16_000, ge=16)
    # AdamW's peak learning rate for the backbone.
    learning_rate: float = Field(default=1e-3, gt=0)
    # If it is set, Muon trains the backbone's inner matrices at this rate, in place of AdamW.
    matrix_learning_rate: float = Field(default=0.0, ge=0)
    # AdamW's peak learning rate for all that is not the backbone.
    latent_learning_rate: float = Field(default=3e-3, gt=0)
    # The weight decay of AdamW and Muon.
    weight_decay: float = Field(default=0.01, ge=0)
    # The most held-out replies on which the model is calibrated and compared with lookup. With 0, it is neither.
    checked_replies: int = Field(default=0, ge=0)
    # Whether to begin with the starter's adapters, if the base is the one that they adapt.
    from_starter: bool = False
    # The precision of the forward pass. auto: bf16 where the processor has it.
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    # The time between two checkpoints.
    checkpoint_seconds: float = Field(default=45.0, ge=0)


class StageSettings(_Settings):
    """What some recipes train first. A stage's steps default to `training.steps`, or else to a share of the minutes."""

    # The steps of GCL's reference model, or of a bundled model's first stage.
    reference_steps: int = Field(default=0, ge=0)
    # The steps of a bundled model's third stage.
    last_steps: int = Field(default=0, ge=0)
    # The steps of the matcher, which mines hard negatives and GCL's groups.
    matcher_steps: int = Field(default=0, ge=0)
    # The size of the matcher's word vectors.
    matcher_width: int = Field(default=200, ge=4, le=2048)
    # The most turns of a context that the matcher reads.
    matcher_turns: int = Field(default=10, ge=1, le=64)
    # The most words of a turn that the matcher reads.
    matcher_words: int = Field(default=50, ge=4, le=256)
    # The number of candidates that the matcher ranks for each pair.
    pool: int = Field(default=32, ge=6, le=4096)


class PrivacySettings(_Settings):
    """What a model may learn from a log."""

    # Whether private values and rare words become placeholders before anything is learned.
    scrub: bool = True
    # The values and words that are never scrubbed.
    keep: Entries = ()


class ReplySettings(_Settings):
    """Where candidates come from, and how the replies are chosen among them. These may change after training.

    If none of `memory`, `codes`, `samples` and `beams` is given, the candidates are 6 beams, chosen by likelihood.
    """

    # Whether the memory of the team's own sentences and phrases answers.
    memory: bool = False
    # Whether the network weighs the memory's replies.
    scoring: bool = False
    # Whether the network writes further replies beside the memory's.
    writing: bool = False
    # The network's share, against the memory's, in the probability of a completion's next word.
    typing_share: float = Field(default=0.0, ge=0, lt=1)
    # The number of likeliest codes or acts, each of which gives a greedy reply. Without codes, it counts draws of z.
    codes: int = Field(default=0, ge=0, le=256)
    # The number of sampled replies.
    samples: int = Field(default=0, ge=0, le=256)
    # The width of the beam search. With acts, each act has its own search.
    beams: int = Field(default=0, ge=0, le=256)
    # With acts, the chance of being sendable that each reply after the first needs.
    least_fit: float = Field(default=0.0, ge=0, le=1)
    # The temperature of sampling.
    temperature: float = Field(default=0.7, gt=0)
    # The factor on the noise in each draw of z from its prior. With 0, z is the prior's mean.
    z_temperature: float = Field(default=1.0, ge=0)
    # The number of likeliest tokens among which sampling chooses.
    top_k: int = Field(default=40, ge=1)
    # What a beam pays for taking the same token as another. With 0, the search is the usual one.
    diversity: float = Field(default=0.0, ge=0)
    # The weight of the contrastive score in set choice.
    fit_weight: float = Field(default=0.0, ge=0)
    # The overlap that one nat of surprise per token costs a reply in set choice.
    fluency_weight: float = Field(default=0.0, ge=0)
    # set: the set with the best expected overlap with the true reply. acts: the best reply of each act.
    # fit: by the system's own score. likelihood: the likeliest. order: as they were generated.
    choice: Literal["set", "acts", "fit", "likelihood", "order"] = "set"
    # fast: int8 on the CPU, where the system allows it. plain: torch in fp32.
    engine: Literal["fast", "plain"] = "fast"
    # Whether invented numbers, prices, dates and times become blanks.
    slots: bool = True
    # Whether offensive replies are withheld.
    polite: bool = True
    # A reply that has one of these words is withheld.
    blocked: Entries = ()
    # The confidence below which a calibrated model keeps quiet.
    least_confidence: float = Field(default=0.0, ge=0, le=1)

    # The remaining settings draw on what only folders of formats 1 to 4 hold, in place of a memory.

    # The number of candidates from among the replies that recur in the training data.
    stock: int = Field(default=0, ge=0, le=256)
    # On a small log, the number of candidates from among the replies that followed similar conversations.
    precedents: int = Field(default=0, ge=0, le=12)
    # The weight of each likely code's usual phrases in set choice, against 1 for the candidates.
    phrase_weight: float = Field(default=0.0, ge=0)
    # The weight of the last turns' words in set choice, against 1 for the candidates.
    echo_weight: float = Field(default=0.0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _with_a_source(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys().isdisjoint(("memory", "codes", "samples", "beams")):
            return {"beams": 6, "choice": "likelihood"} | given
        return given

    @model_validator(mode="after")
    def _has_candidates(self) -> Self:
        if not (self.memory or self.codes or self.samples or self.beams):
            raise ValueError("without memory, one of codes, samples and beams must be above 0")
        return self


class _Parts(NamedTuple):
    """Settings of the sections `latent` and `loss`, by name."""

    possible: set[str]
    needed: set[str]


_CVAE_PARTS = _Parts({"gaussian", "contrastive", "hard_negatives", "bag_of_words", "kl_threshold"}, {"gaussian"})
# The latents and loss terms that go with each kind of backbone and form of latent.
_PARTS = {
    ("none", "usual"): _Parts(set(), set()),
    ("causal", "usual"): _Parts({"codes", "gaussian", "contrastive", "groupwise"}, set()),
    ("causal", "acts"): _Parts({"contrastive"}, set()),
    ("causal", "pooled"): _Parts({"gaussian"}, {"gaussian"}),
    ("seq2seq", "usual"): _Parts({"codes", "gaussian", "relaxed_kl_replies", "bag_of_words", "groupwise"}, set()),
    ("seq2seq", "global"): _Parts({"gaussian", "bag_of_words"}, {"gaussian"}),
    ("seq2seq", "sequential"): _Parts({"gaussian", "bag_of_words"}, {"gaussian"}),
    ("unified", "usual"): _Parts({"codes", "gaussian", "bag_of_words"}, {"codes"}),
    ("slotted", "usual"): _CVAE_PARTS,
    ("recurrent", "usual"): _CVAE_PARTS,
    ("recurrent", "implicit"): _Parts({"gaussian"}, {"gaussian"}),
}
_OPTIONAL_PARTS = {part for parts in _PARTS.values() for part in parts.possible}


class Recipe(_Settings):
    name: str  # that of its file
    backbone: BackboneSettings = BackboneSettings()
    latent: LatentSettings = LatentSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    stages: StageSettings = StageSettings()
    privacy: PrivacySettings = PrivacySettings()
    reply: ReplySettings = ReplySettings()

    @property
    def has_acts(self) -> bool:
        return self.latent.form == "acts"

    @property
    def has_network(self) -> bool:
        return self.backbone.kind != "none"

    @model_validator(mode="after")
    def _sections_fit_together(self) -> Self:
        self._check_parts()
        self._check_network()
        self._check_replies()
        if self.loss.hard_negatives > self.stages.pool // 2:
            raise ValueError("loss.hard_negatives can be at most half of stages.pool")
        return self

    def _check_parts(self) -> None:
        kind = self.backbone.kind
        form = self.latent.form
        if (kind, form) not in _PARTS:
            raise ValueError(f"latent.form {form} does not go with a {kind} backbone")
        parts = _PARTS[kind, form]
        for section, values in (("latent", self.latent), ("loss", self.loss)):
            for part, value in values:
                if value and part in _OPTIONAL_PARTS and part not in parts.possible:
                    raise ValueError(f"{section}.{part} does not go with a {kind} backbone and a {form} latent")
                if not value and part in parts.needed:
                    raise ValueError(f"a {kind} backbone with a {form} latent needs {section}.{part}")

    def _check_network(self) -> None:
        latent = self.latent
        if self.backbone.kind == "causal" and latent.form == "usual" and latent.gaussian and not latent.codes:
            raise ValueError("on a causal backbone latent.gaussian is added to a code, so latent.codes must be above 0")
        if self.backbone.base and latent.form in ("global", "sequential"):
            raise ValueError(f"a {latent.form} latent cannot start from a base model")
        if self.loss.groupwise and (latent.codes or latent.gaussian):
            raise ValueError("loss.groupwise needs exact likelihoods, so no latent")
        if self.has_acts and self.backbone.copying:
            raise ValueError("backbone.copying does not go with acts")

    def _check_replies(self) -> None:
        kind = self.backbone.kind
        form = self.latent.form
        unsuitable_choice = "set" if self.has_acts else "acts"
        if self.reply.choice == unsuitable_choice:
            raise ValueError(f"reply.choice {self.reply.choice} does not go with a {form} latent")
        if self.reply.memory and (kind not in ("causal", "none") or form != "usual"):
            raise ValueError(f"reply.memory does not go with a {kind} backbone and a {form} latent")
        if not self.has_network and not self.reply.memory:
            raise ValueError("without a network, reply.memory must be true")
