"""Making the bundled classifier: a multilingual MiniLM, cut down and fine-tuned on model-written examples."""

import json
import random
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import AutoModel, BertModel, get_linear_schedule_with_warmup

from rejoinder.bundling.classifier_export import export, to_four_bits
from rejoinder.safety.classifier import (
    BUCKETS,
    FOLDER,
    LABELS,
    MAX_TOKENS,
    MESSAGE_LABELS,
    NETWORK,
    NGRAMS,
    REPLY_LABELS,
    TOKENIZER,
    ngram_features,
    spell_emoji,
)

EXAMPLES = FOLDER / "examples.tsv"
_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_LAYERS = 8  # of twelve, which tell a crisis no better

# The base lists its special tokens first, and then its pieces by frequency. A piece is kept up to these ranks.
_START, _PAD, _END, _UNKNOWN = range(4)
_COMMON_PIECES = 12_000
_WESTERN_PIECES = 80_000
_CHARACTERS = 240_000
_WESTERN = regex.compile(r"▁?[a-zß-ÿ]+")

_DEVELOPMENT_EVERY = 20
_EPOCHS = 4
_BATCH_SIZE = 48
_LEARNING_RATE = 2e-4  # of the top layer
_LAYER_DECAY = 0.85  # lower layers learn more slowly, and so keep more of what the base knows
_FROZEN_LAYERS = 2
_HEAD_LEARNING_RATE = 3e-3
_NGRAM_INVERSE_PENALTY = 20
_SURROUNDED_SHARE = 0.2  # of messages, which are put among ordinary sentences
_RESTYLED_SHARE = 0.3  # of texts, which lose or gain a full stop


class Example(NamedTuple):
    label: str
    text: str

    @property
    def is_for_development(self) -> bool:
        """Such an example is held out of training, to set the thresholds on."""
        return zlib.crc32(self.text.encode()) % _DEVELOPMENT_EVERY == 0


def read_examples(path: Path) -> list[Example]:
    lines = path.read_text("utf-8").splitlines()
    return [Example(*line.split("\t")) for line in lines if not line.startswith("#")]


def train_classifier(out: Path, examples: Sequence[Example]) -> None:
    torch.manual_seed(0)
    rng = random.Random(0)
    examples = [example for example in examples if not example.is_for_development]
    encoder = AutoModel.from_pretrained(
        _BASE,
        revision=_REVISION,
        num_hidden_layers=_LAYERS,
        add_pooling_layer=False,
        attention_probs_dropout_prob=0.0,
    )
    tokenizer = _shrink_vocabulary(encoder, [spell_emoji(example.text) for example in examples])
    head = nn.Linear(encoder.config.hidden_size, len(LABELS))
    batches = [batch for _ in range(_EPOCHS) for batch in _batches(list(_varied(examples, rng)), tokenizer, rng)]
    _fine_tune(encoder, head, batches)

    out.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(out / TOKENIZER), pretty=False)
    export(encoder, head, out / NETWORK)
    save_file(fit_ngrams(examples), out / NGRAMS)


def _fine_tune(encoder: BertModel, head: nn.Linear, batches: Sequence[tuple[Tensor, Tensor]]) -> None:
    encoder.requires_grad_(False).train()
    layers = encoder.encoder.layer[_FROZEN_LAYERS:].requires_grad_()
    groups = [
        {"params": layer.parameters(), "lr": _LEARNING_RATE * _LAYER_DECAY**depth}
        for depth, layer in enumerate(reversed(layers))
    ]
    optimiser = torch.optim.AdamW([*groups, {"params": head.parameters(), "lr": _HEAD_LEARNING_RATE}], fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, len(batches) // 15, len(batches))
    for ids, labels in tqdm(batches, "Training", disable=None):
        mask = ids != _PAD
        with torch.autocast("cpu", torch.bfloat16):
            states = encoder(ids, attention_mask=mask).last_hidden_state
        pooled = (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        _loss(head(pooled), labels).backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def fit_ngrams(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Fit a logistic regression that tells a crisis from all else."""
    features = [ngram_features(example.text) for example in examples]
    buckets, values = zip(*features, strict=True)
    starts = np.cumsum([0, *map(len, buckets)], dtype=np.int32)  # liblinear takes only 32-bit indices
    matrix = csr_array((np.concatenate(values), np.concatenate(buckets), starts), shape=(len(examples), BUCKETS))
    model = LogisticRegression(C=_NGRAM_INVERSE_PENALTY, solver="liblinear", dual=True, random_state=0)
    model.fit(matrix, [example.label == "crisis" for example in examples])
    return {"weights": model.coef_[0].astype(np.float16), "bias": model.intercept_}


def _shrink_vocabulary(encoder: BertModel, texts: Sequence[str]) -> Tokenizer:
    """Keep the common pieces and those of the examples, in lower case, with the embedding of the commonest casing.

    The embeddings are rounded as they will be stored, so that training makes up for the rounding.
    """
    base = json.loads(Path(hf_hub_download(_BASE, "tokenizer.json", revision=_REVISION)).read_text("utf-8"))
    ranks: dict[str, int] = {}
    scores: dict[str, float] = {}
    for rank, (piece, score) in enumerate(base["model"]["vocab"]):
        ranks.setdefault(piece.lower(), rank)
        scores.setdefault(piece.lower(), score)
    whole = _unigram_tokenizer(scores)
    used = {piece for text in texts for piece in whole.encode(text).tokens}
    kept = [piece for piece, rank in ranks.items() if piece in used or _is_common(piece, rank)]
    table = encoder.get_input_embeddings().weight.detach()[[ranks[piece] for piece in kept]]
    levels, scales = to_four_bits(table.numpy())
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(torch.from_numpy(levels * scales)))
    return _unigram_tokenizer({piece: scores[piece] for piece in kept})


def _is_common(piece: str, rank: int) -> bool:
    if len(piece) == 1:
        return rank < _CHARACTERS
    return rank < (_WESTERN_PIECES if _WESTERN.fullmatch(piece) else _COMMON_PIECES)


def _unigram_tokenizer(scores: dict[str, float]) -> Tokenizer:
    """It splits as the base's does, but ignores case, control characters and the shape of an apostrophe."""
    tokenizer = Tokenizer(models.Unigram(list(scores.items()), _UNKNOWN))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=False), normalizers.Replace("’", "'")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", _START), ("</s>", _END)]
    )
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def _varied(examples: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """Vary the examples, so that neither a text's length nor its punctuation tells its label."""
    ordinary = [example.text for example in examples if example.label == "ordinary"]
    for label, text in examples:
        if rng.random() < _RESTYLED_SHARE:
            text = text.rstrip(".!") if text.endswith((".", "!")) else f"{text}."
        sentences = [text]
        if label in MESSAGE_LABELS and rng.random() < _SURROUNDED_SHARE:
            sentences += rng.sample(ordinary, rng.randint(1, 2))
            rng.shuffle(sentences)
        yield Example(label, " ".join(sentences))


def _batches(examples: Sequence[Example], tokenizer: Tokenizer, rng: random.Random) -> list[tuple[Tensor, Tensor]]:
    """Give token ids and label indices, with texts of similar lengths together."""
    encoded = [(tokenizer.encode(spell_emoji(text)).ids, LABELS.index(label)) for label, text in examples]
    encoded.sort(key=lambda pair: len(pair[0]) * rng.uniform(0.85, 1.15))
    batches = []
    for start in range(0, len(encoded), _BATCH_SIZE):
        ids, labels = zip(*encoded[start : start + _BATCH_SIZE], strict=True)
        padded = pad_sequence([torch.tensor(row) for row in ids], batch_first=True, padding_value=_PAD)
        batches.append((padded, torch.tensor(labels)))
    rng.shuffle(batches)
    return batches


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """A message's label competes only with the labels of messages, and a reply's with those of replies."""
    is_for_replies = torch.tensor([label in REPLY_LABELS for label in LABELS])
    is_rival = is_for_replies[labels, None] == is_for_replies
    return cross_entropy(logits.masked_fill(~is_rival, -torch.inf), labels)
