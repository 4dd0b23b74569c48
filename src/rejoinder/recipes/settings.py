"""Every setting of a recipe. Model folders store these, so a new setting's default must keep the old behaviour."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BackboneSettings(_Settings):
    kind: Literal["causal", "seq2seq"] = "causal"
    base: str = ""  # a hub name or a folder; empty starts from nothing
    adapter_rank: int = Field(default=16, ge=1, le=1024)  # of the LoRA adapters on a base
    frozen_share: float = Field(default=0.4, ge=0, lt=1)  # of a base's layers, from the bottom, left as they are
    width: int = Field(default=256, ge=8, le=8192)  # this and the next four apply without a base
    layers: int = Field(default=4, ge=1, le=128)
    heads: int = Field(default=4, ge=1)
    vocabulary: int = Field(default=4096, ge=260, le=2**18)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    copying: bool = False  # a pointer into the context, for a causal backbone
    context_tokens: int = Field(default=192, ge=8, le=4096)
    context_turns: int = Field(default=0, ge=0)  # 0 for as many as fit
    reply_tokens: int = Field(default=64, ge=4, le=1024)

    @model_validator(mode="after")
    def _is_buildable(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be an even multiple of heads")
        if self.base and self.kind != "causal":
            raise ValueError("only a causal backbone can start from a base model")
        return self


class LatentSettings(_Settings):
    codes: int = Field(default=0, ge=0, le=4096)
    gaussian: bool = False
    gaussian_size: int = Field(default=16, ge=1, le=1024)  # for a causal backbone; CHVT's is its width


class LossSettings(_Settings):
    reply: float = Field(default=1.0, ge=0)
    coded_reply: float = Field(default=1.0, ge=0)
    prior: float = Field(default=1.0, ge=0)
    recognition: float = Field(default=1.0, ge=0)
    contrastive: float = Field(default=0.0, ge=0)
    kl: float = Field(default=1.0, ge=0)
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
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    checkpoint_seconds: float = Field(default=45.0, ge=0)


class ReplySettings(_Settings):
    """How many candidates come from each source, and how the replies are chosen among them."""

    codes: int = Field(default=0, ge=0, le=256)  # one greedy reply for each of the likeliest codes
    samples: int = Field(default=0, ge=0, le=256)
    beams: int = Field(default=0, ge=0, le=256)
    stock: int = Field(default=0, ge=0, le=256)  # replies that recur in the training data
    temperature: float = Field(default=0.7, gt=0)
    top_k: int = Field(default=40, ge=1)
    diversity: float = Field(default=0.0, ge=0)  # if set, what a beam pays for taking the same token as another
    fit_weight: float = Field(default=0.0, ge=0)  # of the contrastive score in set choice
    phrase_weight: float = Field(default=0.0, ge=0)  # of each likely kind's usual phrases, against 1 for the candidates
    echo_weight: float = Field(default=0.0, ge=0)  # likewise of the last turns' words
    fluency_weight: float = Field(default=0.0, ge=0)  # the overlap that one nat of surprise per token costs a reply
    choice: Literal["set", "fit", "likelihood", "order"] = "set"

    @model_validator(mode="after")
    def _has_candidates(self) -> Self:
        if not self.codes + self.samples + self.beams:
            raise ValueError("one of codes, samples and beams must be above 0")
        return self


class Recipe(_Settings):
    name: str
    backbone: BackboneSettings = BackboneSettings()
    latent: LatentSettings = LatentSettings()
    loss: LossSettings = LossSettings()
    training: TrainingSettings = TrainingSettings()
    reply: ReplySettings = ReplySettings(beams=6, choice="likelihood")

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        causal = self.backbone.kind == "causal"
        if causal and self.latent.gaussian and not self.latent.codes:
            raise ValueError("on a causal backbone latent.gaussian is added to a code, so latent.codes must be above 0")
        if self.loss.contrastive and not causal:
            raise ValueError("loss.contrastive needs a causal backbone")
        if self.loss.relaxed_kl_replies and causal:
            raise ValueError("loss.relaxed_kl_replies needs a seq2seq backbone")
        return self
