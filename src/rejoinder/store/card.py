"""The model card. It quotes no conversation and names no local path."""

import json

from rejoinder.store.config import LOCAL_BASE, ModelConfig


def model_card(config: ModelConfig) -> str:
    summary, base = config.summary, config.recipe.backbone.base
    from_hub = bool(base) and not base.startswith(LOCAL_BASE)
    front = ["library_name: rejoinder", "pipeline_tag: text-generation", "tags: [reply-suggestion]"]
    if from_hub:
        front.append(f"base_model: {json.dumps(base)}")
    origin = "a pretrained model, whose licence also applies" if base else "nothing"
    scrubbing = (
        "Private values and rare words were scrubbed, but" if config.recipe.privacy.scrub else "Nothing was scrubbed:"
    )
    return "\n".join(["---", *front, "---"]) + (
        f"""

# Reply suggestions

Suggests several different replies to a conversation, for a person to pick from and edit.

    rejoinder reply "Hello, can you help me?" --model THIS_FOLDER

Only Rejoinder loads this folder; it is not a transformers model.

## Training

It started from {origin}. The full recipe is in `config.json`.

| Conversations | Replies | Steps | Minutes | Validation perplexity |
|---|---|---|---|---|
| {summary.conversations:,} | {summary.replies:,} | {summary.steps:,} | {summary.minutes:.1f} \
| {summary.validation_perplexity:.1f} |

`rejoinder evaluate` measures its replies against simple alternatives.

## Limits

Suggestions can be wrong. {scrubbing} the files here can
reproduce text from the training conversations. Share this folder only with those who may read them.
"""
    )


def starter_card(config: ModelConfig) -> str:
    summary = config.summary
    return f"""# The starter model

Adapters that make [{config.recipe.backbone.base}](https://huggingface.co/{config.recipe.backbone.base}) (Apache 2.0)
suggest replies in English. Rejoinder uses them when no `--model` is given. `rejoinder train-starter` made them:
{summary.steps:,} steps in {summary.minutes:.0f} minutes, {summary.epochs:.1f} epochs of {summary.replies:,} replies.

## Credits

It learned from equally many words of each of these corpora, without offensive turns:

| Corpus | By | Terms |
|---|---|---|
| STAR | Mosig, Mehri and Kober 2020 | MIT |
| Self-dialogue | Fainberg et al. 2018 | BSD-3-Clause |
| Synthetic-Persona-Chat | Jandaghi et al. 2023 | CC BY 4.0 |
| Topical-Chat | Gopalakrishnan et al. 2019 | CDLA-Sharing-1.0 |
| PersonaChat (ConvAI2) | Zhang et al. 2018; Dinan et al. 2019 | CC BY 4.0 |

The files hold no conversation and no list of replies: only weights, a vocabulary, and how often each kind of reply uses
common runs of up to three words.

## Limits

It knows nothing of you or your business. It makes up tastes and plans, and its suggestions can be wrong.
"""
