"""The model card. It quotes no conversation and names no local path."""

import json

from rejoinder.store.config import LOCAL_BASE, ModelConfig


def model_card(config: ModelConfig) -> str:
    summary = config.summary
    base = config.recipe.backbone.base
    front_matter = ["library_name: rejoinder", "pipeline_tag: text-generation", "tags: [reply-suggestion]"]
    if base and not base.startswith(LOCAL_BASE):
        front_matter.append(f"base_model: {json.dumps(base)}")
    origin = "a pretrained model, whose licence also applies" if base else "nothing"
    carried_on = ""
    if config.past:
        carried_on = f" It was trained in {config.past.runs + 1} runs; the steps and minutes are the last one's."
    perplexity = "no network" if summary.validation_perplexity is None else f"{summary.validation_perplexity:.1f}"
    scrubbing = (
        "Private values and rare words were scrubbed, but" if config.recipe.privacy.scrub else "Nothing was scrubbed:"
    )
    return "\n".join(["---", *front_matter, "---"]) + (
        f"""

# Reply suggestions

Suggests several different replies to a conversation, for a person to pick from and edit.

    rejoinder reply "Hello, can you help me?" --model THIS_FOLDER

Only Rejoinder loads this folder; it is not a transformers model.

## Training

It started from {origin}.{carried_on} The full recipe is in `config.json`.

| Conversations | Replies | Steps | Minutes | Validation perplexity |
|---|---|---|---|---|
| {summary.conversations:,} | {summary.replies:,} | {summary.steps:,} | {summary.minutes:.1f} | {perplexity} |

`rejoinder evaluate` measures its replies against simple alternatives.

## Limits

Suggestions can be wrong. {scrubbing} the files here can
reproduce text from the training conversations. Share this folder only with those who may read them.
"""
    )
