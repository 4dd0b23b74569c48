"""How time and memory grow with the corpus, in each stage before the first step. It needs Linux."""

import json
import multiprocessing
import random
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from rejoinder.dialogues.corpus import Corpus
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.dialogues.splitting import split
from rejoinder.model.matcher import Matcher
from rejoinder.readers import read_dialogues
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe
from rejoinder.recipes.networks import scratch_networks
from rejoinder.retrieval.building import build_memory
from rejoinder.training.batches import Batches
from rejoinder.training.codes import assign_codes, group_codes
from rejoinder.training.examples import make_examples
from rejoinder.training.initial_weights import scratch_tokenizer
from rejoinder.training.negatives import Miner, PairTable, common_words
from rejoinder.training.preparation import as_learned

_TURNS = 10  # of a conversation
_MINED_BATCHES = 5


class _Cost(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float  # of the whole process


def growth(data: Path, sizes: list[int], settings: Mapping[str, object]) -> None:
    """Each size gets a new process, and a corpus spliced from halves of the given turns so that few are copies."""
    texts = [turn.text.split() for dialogue in read_dialogues([data]) for turn in dialogue.turns]
    costs_by_size = []
    for turns in sizes:
        with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            _write_log(texts, turns, Path(scratch, "log.jsonl"))
            _write_log(texts, _TURNS, Path(scratch, "valid.jsonl"))
            costs_by_size.append(process.submit(_measure, Path(scratch), settings).result())
    print("\n| Stage | " + " | ".join(f"{turns:,} turns: seconds | peak MB" for turns in sizes) + " |")
    print("|---" * (1 + 2 * len(sizes)) + "|")
    for stage in costs_by_size[0]:
        cells = [f"{costs[stage].cpu_seconds:.1f} | {costs[stage].peak_megabytes:.0f}" for costs in costs_by_size]
        print(f"| {stage} | {' | '.join(cells)} |")


def _write_log(texts: list[list[str]], turns: int, path: Path) -> None:
    rng = random.Random(0)

    def spliced() -> str:
        first, second = rng.choices(texts, k=2)
        return " ".join(first[: len(first) // 2] + second[len(second) // 2 :])

    with path.open("w", encoding="utf-8") as file:
        for _ in range(turns // _TURNS):
            messages = [{"role": ("user", "assistant")[i % 2], "content": spliced()} for i in range(_TURNS)]
            file.write(json.dumps({"messages": messages}) + "\n")


def _measure(folder: Path, settings: Mapping[str, object]) -> dict[str, _Cost]:
    recipe = load_recipe("tiny", settings)
    costs = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        began = time.process_time()
        yield
        peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        costs[name] = _Cost(time.process_time() - began, int(peak) / 1000)

    with stage("Nothing but imports"):
        pass
    with stage("Reading"):
        whole = load_corpus([folder / "log.jsonl"], [folder / "valid.jsonl"], [EVERYONE], seed=0)
    with stage("Splitting by near copies"):
        corpus = Corpus(*split(whole.train, seed=0), whole.repliers)
    with stage("Scrubbing"):
        corpus, _ = as_learned(corpus, recipe)
    with stage("Learning a tokenizer"):
        tokenizer = scratch_tokenizer(corpus, recipe.backbone, folder)
    with stage("Clustering"):
        system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer)
        codes = assign_codes(corpus, system, seed=0)["train"]
    with stage("Grouping codes"):
        group_codes(corpus, system, codes)
    with stage("The memory"):
        build_memory(corpus.train)
    with stage("Tokenising"):
        Batches(make_examples(corpus.train, tokenizer, recipe.backbone), codes, recipe.training.batch_tokens, seed=0)
    sizes = recipe.stages
    with stage("Indexing for negatives"):
        table = PairTable(corpus.train, common_words(corpus.train), sizes.matcher_turns, sizes.matcher_words)
    with stage(f"Mining for {_MINED_BATCHES} batches"):
        miner = Miner(Matcher(table.vocabulary_size, 32, sizes.matcher_words), table, sizes.pool)
        for _ in range(_MINED_BATCHES):
            miner.hard_negatives(torch.randint(len(table), (4,)), count=3)
    return costs
