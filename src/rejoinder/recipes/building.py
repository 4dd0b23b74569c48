"""Building a system from a recipe and its networks."""

from rejoinder.dialogues.acts import CUES
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.backbones.causal import CausalBackbone
from rejoinder.model.backbones.optimus import OptimusBackbone
from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.backbones.seq2seq import Seq2SeqBackbone
from rejoinder.model.base import System
from rejoinder.model.systems.acts import ActSystem
from rejoinder.model.systems.causal import CausalSystem
from rejoinder.model.systems.chvt import Seq2SeqSystem
from rejoinder.model.systems.cvae import CvaeSystem
from rejoinder.model.systems.gvt import GvtSystem
from rejoinder.model.systems.ivae import IvaeSystem
from rejoinder.model.systems.plato import PlatoSystem
from rejoinder.model.systems.svt import SvtSystem
from rejoinder.model.systems.tcvae import TcvaeSystem
from rejoinder.recipes.networks import Networks
from rejoinder.recipes.settings import Recipe


def build_system(recipe: Recipe, networks: Networks, tokenizer: TurnTokenizer) -> System:
    backbone = recipe.backbone
    latent = recipe.latent
    marks = tokenizer.marks
    contrastive = recipe.loss.contrastive > 0
    bag_of_words = recipe.loss.bag_of_words > 0
    match backbone.kind, latent.form:
        case "causal", "usual":
            z_size = latent.gaussian_size if latent.gaussian else 0
            return CausalSystem(CausalBackbone(networks.main, backbone.copying), latent.codes, z_size, contrastive)
        case "causal", "acts":
            return ActSystem(CausalBackbone(networks.main), [tokenizer.encode(cue)[0] for cue in CUES.values()])
        case "causal", "pooled":
            places = {"input": latent.into_input, "attention": latent.into_attention, "output": latent.into_output}
            return TcvaeSystem(networks.main, [place for place, is_used in places.items() if is_used])
        case "seq2seq", "global":
            return GvtSystem(Seq2SeqBackbone(networks.main), bag_of_words)
        case "seq2seq", "sequential":
            return SvtSystem(Seq2SeqBackbone(networks.main), backbone.heads, backbone.reply_tokens, bag_of_words)
        case "seq2seq", "usual":
            return Seq2SeqSystem(
                Seq2SeqBackbone(networks.main),
                codes=latent.codes,
                gaussian=latent.gaussian,
                scale=latent.scale,
                first_gain=latent.first_gain,
                relaxed_kl_replies=recipe.loss.relaxed_kl_replies,
                bag_of_words=bag_of_words,
                separation_tokens=recipe.loss.separation_tokens,
            )
        case "unified", _:
            return PlatoSystem(networks.main, latent.codes, latent.gaussian, latent.first_gain, bag_of_words, marks.end)
        case "recurrent", "implicit":
            return IvaeSystem(_recurrent_backbone(recipe, tokenizer), latent.gaussian_size)
    return CvaeSystem(
        _cvae_backbone(recipe, networks, tokenizer),
        size=latent.gaussian_size,
        contrastive=contrastive,
        bag_of_words=bag_of_words,
        kl_threshold=recipe.loss.kl_threshold,
        residual=latent.residual,
    )


def _cvae_backbone(recipe: Recipe, networks: Networks, tokenizer: TurnTokenizer) -> OptimusBackbone | RecurrentBackbone:
    if recipe.backbone.kind != "slotted":
        return _recurrent_backbone(recipe, tokenizer)
    return OptimusBackbone(
        networks.main,
        networks.encoder,
        recipe.latent.gaussian_size,
        tokenizer.marks.end,
        recipe.backbone.decoder_reads_context,
        recipe.backbone.pooling,
    )


def _recurrent_backbone(recipe: Recipe, tokenizer: TurnTokenizer) -> RecurrentBackbone:
    backbone = recipe.backbone
    marks = tokenizer.marks
    return RecurrentBackbone(
        tokenizer.size, backbone.width, recipe.latent.gaussian_size, backbone.dropout, marks.start, marks.end
    )
