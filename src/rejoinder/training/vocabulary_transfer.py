"""Letting BERT read another tokenizer's ids, so that one model needs only one tokenizer."""

import torch
from torch import nn
from torch.nn.functional import embedding_bag
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from rejoinder.dialogues.tokenizer import TurnTokenizer


def transfer_vocabulary(encoder: PreTrainedModel, word_pieces: PreTrainedTokenizerBase, ours: TurnTokenizer) -> None:
    """Each of our tokens gets the mean embedding of the word pieces that spell it, and one more row is [CLS].

    A word that is a single token for both, as most words of a conversation are, keeps its exact embedding.
    """
    texts = ours.tokenizer.decode_batch([[token] for token in range(ours.size)])
    piece_ids = word_pieces.get_vocab()
    spellings = []
    for text, pieces in zip(texts, word_pieces(texts, add_special_tokens=False)["input_ids"], strict=True):
        # BERT lists punctuation as a word's continuation too, but never learned that.
        if text.isalnum() and f"##{text}" in piece_ids:
            spellings.append([piece_ids[f"##{text}"]])
        else:
            spellings.append(pieces or [word_pieces.unk_token_id])
    spellings[ours.marks.end] = [word_pieces.sep_token_id]
    spellings.append([word_pieces.cls_token_id])
    offsets = torch.tensor([0, *map(len, spellings[:-1])]).cumsum(0)
    flat = torch.tensor([piece for pieces in spellings for piece in pieces])
    table = embedding_bag(flat, encoder.get_input_embeddings().weight.detach(), offsets, mode="mean")
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(table, freeze=False))
    encoder.config.vocab_size = len(table)
    encoder.config.pad_token_id = None
