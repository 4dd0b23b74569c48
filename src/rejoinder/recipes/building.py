"""From a recipe and its networks to a system."""

from functools import partial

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
    backbone, latent, loss, marks = recipe.backbone, recipe.latent, recipe.loss, tokenizer.marks
    size, contrastive, bag_of_words = latent.gaussian_size, loss.contrastive > 0, loss.bag_of_words > 0
    cvae = partial(
        CvaeSystem,
        size=size,
        contrastive=contrastive,
        bag_of_words=bag_of_words,
        kl_threshold=loss.kl_threshold,
        residual=latent.residual,
    )
    match backbone.kind, latent.form:
        case "causal", "usual":
            causal = CausalBackbone(networks.main, backbone.copying)
            return CausalSystem(causal, latent.codes, size * latent.gaussian, contrastive)
        case "causal", "acts":
            return ActSystem(CausalBackbone(networks.main), [tokenizer.encode(cue)[0] for cue in CUES.values()])
        case "causal", _:
            ways = {"input": latent.into_input, "attention": latent.into_attention, "output": latent.into_output}
            return TcvaeSystem(networks.main, [way for way, used in ways.items() if used])
        case "seq2seq", "global":
            return GvtSystem(Seq2SeqBackbone(networks.main), bag_of_words)
        case "seq2seq", "sequential":
            return SvtSystem(Seq2SeqBackbone(networks.main), backbone.heads, backbone.reply_tokens, bag_of_words)
        case "seq2seq", _:
            return Seq2SeqSystem(
                Seq2SeqBackbone(networks.main),
                codes=latent.codes,
                gaussian=latent.gaussian,
                scale=latent.scale,
                relaxed_kl_replies=loss.relaxed_kl_replies,
                bag_of_words=bag_of_words,
                separation_tokens=loss.separation_tokens,
            )
        case "unified", _:
            return PlatoSystem(networks.main, latent.codes, latent.gaussian, bag_of_words, marks.end)
        case "slotted", _:
            reading = backbone.decoder_reads_context, backbone.pooling
            return cvae(OptimusBackbone(networks.main, networks.encoder, size, marks.end, *reading))
    recurrent = RecurrentBackbone(tokenizer.size, backbone.width, size, backbone.dropout, marks.start, marks.end)
    if latent.form == "implicit":
        return IvaeSystem(recurrent, size)
    return cvae(recurrent)
