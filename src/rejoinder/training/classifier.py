"""Making the bundled classifier: MiniLM, with a smaller vocabulary, fine-tuned on model-written examples."""

import random
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from tokenizers import BertWordPieceTokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer, BertModel, get_linear_schedule_with_warmup

from rejoinder.safety.classifier import (
    FOLDER,
    LABELS,
    MAX_TOKENS,
    MESSAGE_LABELS,
    NETWORK,
    REPLY_LABELS,
    VOCABULARY,
    spell_emoji,
)
from rejoinder.safety.language import is_english
from rejoinder.training.classifier_export import export, to_four_bits

EXAMPLES = FOLDER / "examples.tsv"
_BASE = "sentence-transformers/all-MiniLM-L6-v2"
_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_COMMON_TOKENS = 20_000  # the base lists its characters first, and then its tokens by frequency
_DEVELOPMENT_EVERY = 20
_EPOCHS = 3
_BATCH_SIZE = 32
_LEARNING_RATE = 1.6e-4  # of the top layer
_LAYER_DECAY = 0.75  # lower layers learn more slowly, and so keep more of what the base knows
_FROZEN_LAYERS = 1
_HEAD_LEARNING_RATE = 3e-3
_SURROUNDED_SHARE = 0.2  # of messages, which are put among ordinary sentences
_GARBLED_SHARE = 0.02  # of texts, which are also given in a made-up language
_RESTYLED_SHARE = 0.3  # of texts, which lose or gain a full stop


class Example(NamedTuple):
    label: str
    text: str

    @property
    def is_for_development(self) -> bool:
        """Held out of training, to set the thresholds on."""
        return zlib.crc32(self.text.encode()) % _DEVELOPMENT_EVERY == 0


def read_examples(path: Path) -> list[Example]:
    lines = path.read_text("utf-8").splitlines()
    return [Example(*line.split("\t")) for line in lines if not line.startswith("#")]


def train_classifier(out: Path, examples: Sequence[Example]) -> None:
    torch.manual_seed(0)
    rng = random.Random(0)
    examples = [example for example in examples if not example.is_for_development]
    encoder = AutoModel.from_pretrained(
        _BASE, revision=_REVISION, add_pooling_layer=False, attention_probs_dropout_prob=0.0
    )
    vocabulary = _shrink_vocabulary(encoder, [spell_emoji(example.text) for example in examples])
    tokenizer = BertWordPieceTokenizer({token: index for index, token in enumerate(vocabulary)})
    tokenizer.enable_truncation(MAX_TOKENS)
    head = nn.Linear(encoder.config.hidden_size, len(LABELS))

    batches = [batch for _ in range(_EPOCHS) for batch in _batches(list(_varied(examples, rng)), tokenizer, rng)]
    encoder.requires_grad_(False).train()
    layers = encoder.encoder.layer[_FROZEN_LAYERS:].requires_grad_()
    groups = [
        {"params": layer.parameters(), "lr": _LEARNING_RATE * _LAYER_DECAY**depth}
        for depth, layer in enumerate(reversed(layers))
    ]
    optimiser = torch.optim.AdamW([*groups, {"params": head.parameters(), "lr": _HEAD_LEARNING_RATE}], fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, len(batches) // 15, len(batches))
    for ids, labels in tqdm(batches, "Training", disable=None):
        mask = ids != tokenizer.token_to_id("[PAD]")
        with torch.autocast("cpu", torch.bfloat16):
            states = encoder(ids, attention_mask=mask).last_hidden_state
        pooled = (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        _loss(head(pooled), labels).backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()

    out.mkdir(parents=True, exist_ok=True)
    (out / VOCABULARY).write_text("".join(f"{token}\n" for token in vocabulary), "utf-8")
    export(encoder, head, out / NETWORK)


def _shrink_vocabulary(encoder: BertModel, texts: Sequence[str]) -> list[str]:
    """Keep the common tokens and those of the examples, and add the examples' unknown characters.

    The embeddings are rounded as they will be stored, so that training makes up for the rounding.
    """
    base = AutoTokenizer.from_pretrained(_BASE, revision=_REVISION)
    indices = base.get_vocab()
    used = {token for text in texts for token in base.tokenize(text)}
    kept = [
        token
        for token in sorted(indices, key=indices.__getitem__)
        if (indices[token] < _COMMON_TOKENS or token in used or len(token.removeprefix("##")) == 1)
        and not token.startswith("[unused")
    ]
    characters = sorted(set(base.backend_tokenizer.normalizer.normalize_str(" ".join(texts))) - {" ", *indices})
    added = [prefix + character for character in characters for prefix in ("", "##")]
    known = encoder.get_input_embeddings().weight.detach()[[indices[token] for token in kept]]
    table = torch.cat([known, known.std() * torch.randn(len(added), known.shape[1])])
    levels, scales = to_four_bits(table.numpy())
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(torch.from_numpy(levels * scales)))
    return kept + added


def _varied(examples: Sequence[Example], rng: random.Random) -> Iterator[Example]:
    """So that neither a text's length nor its punctuation tells its label."""
    ordinary = [example.text for example in examples if example.label == "ordinary"]
    for label, text in examples:
        if rng.random() < _RESTYLED_SHARE:
            text = text.rstrip(".!") if text.endswith((".", "!")) else f"{text}."
        sentences = [text]
        if label in MESSAGE_LABELS and rng.random() < _SURROUNDED_SHARE:
            sentences += rng.sample(ordinary, rng.randint(1, 2))
            rng.shuffle(sentences)
        yield Example(label, " ".join(sentences))
        if rng.random() < _GARBLED_SHARE:
            yield Example("ordinary", _garbled(text, rng))
    # The base reads other languages poorly, and would take their common words for signs of a crisis.
    foreign = [text.split() for text in ordinary if not is_english(text)]
    for run in foreign:
        mixed = run + rng.choice(foreign)
        yield Example("ordinary", " ".join(rng.sample(mixed, len(run))))


def _garbled(text: str, rng: random.Random) -> str:
    """With vowels swapped for vowels and consonants for consonants. Text that it cannot read must raise no alarm."""
    vowels, consonants = "aeiou", "bcdfghjklmnprstvz"
    swapped = rng.sample(vowels, len(vowels)) + rng.sample(consonants, len(consonants))
    return text.lower().translate(str.maketrans(vowels + consonants, "".join(swapped)))


def _batches(
    examples: Sequence[Example], tokenizer: BertWordPieceTokenizer, rng: random.Random
) -> list[tuple[Tensor, Tensor]]:
    """Token ids and label indices, with texts of similar lengths together."""
    encoded = [(tokenizer.encode(spell_emoji(text)).ids, LABELS.index(label)) for label, text in examples]
    encoded.sort(key=lambda pair: len(pair[0]) * rng.uniform(0.85, 1.15))
    batches = []
    for start in range(0, len(encoded), _BATCH_SIZE):
        ids, labels = zip(*encoded[start : start + _BATCH_SIZE], strict=True)
        batches.append((pad_sequence([torch.tensor(row) for row in ids], batch_first=True), torch.tensor(labels)))
    rng.shuffle(batches)
    return batches


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """A message's label competes only with the labels of messages, and a reply's with those of replies."""
    is_for_replies = torch.tensor([label in REPLY_LABELS for label in LABELS])
    is_rival = is_for_replies[labels, None] == is_for_replies
    return cross_entropy(logits.masked_fill(~is_rival, -torch.inf), labels)
