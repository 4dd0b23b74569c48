"""Corpora that are kept out of memory give what small ones do."""

import gzip
import random
import tracemalloc

import pytest
from toys import write_log

from rejoinder import RejoinderError
from rejoinder.dialogues import spool
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.privacy.pipeline import scrub_corpus
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.readers import containers, read_dialogues, stream_dialogues, text
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.intake import Intake
from rejoinder.training.examples import Example, Examples, Span


def test_blocks_and_spools_change_nothing(tmp_path, log, monkeypatch):
    path = tmp_path / "log.gz"
    path.write_bytes(gzip.compress(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\n")))
    whole, lexicon = scrub_corpus(load_corpus([path], [], [], 0), KeepList())
    monkeypatch.setattr(containers, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", 1)
    assert containers.is_long_json_lines(text.Source.of_file(path))
    parted, its_lexicon = scrub_corpus(load_corpus([path], [], [], 0), KeepList())
    assert (parted.digest(), its_lexicon) == (whole.digest(), lexicon) and len(parted.train) > 200


def test_a_bad_line_in_a_late_block_is_named(tmp_path, monkeypatch):
    path = write_log(tmp_path / "log", helpdesk_log(40, seed=0))
    whole = path.read_bytes() + b"\n" * 3000
    monkeypatch.setattr(containers, "BLOCK_BYTES", 1000)
    path.write_bytes(whole + b'{"messages": [')
    with pytest.raises(RejoinderError, match="line 3041: not one whole"):
        read_dialogues([path])
    path.write_bytes(whole + b'{"a": 1}')
    intake = Intake()
    assert len(read_dialogues([path], intake)) == 40
    assert any("line 3041: expected an object" in note for note in intake.notes)


def test_only_compressed_json_lines_have_a_size_limit(tmp_path, log, monkeypatch):
    packed = tmp_path / "log.gz"
    packed.write_bytes(gzip.compress(log.read_bytes()))
    monkeypatch.setattr(containers, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(text, "MAX_BYTES", 5000)
    assert len(read_dialogues([log])) == 300
    with pytest.raises(RejoinderError, match="the limit for one file"):
        read_dialogues([packed])


def test_the_token_cache_gives_back_what_it_was_given():
    rng = random.Random(0)
    examples = []
    number = 0
    for _ in range(50):
        spans = [Span(start, start + 2, number + start - 1) for start in range(1, rng.randint(2, 5))]
        examples.append(Example([rng.randrange(2**18) for _ in range(rng.randint(6, 30))], spans))
        number += len(spans)
    cache = Examples(examples)
    assert [cache[index] for index in range(len(cache))] == examples
    assert all(cache.holding(span.number) == (each.tokens, span) for each in examples for span in each.replies)


def test_a_table_with_interleaved_conversations_is_not_held_in_memory(tmp_path, monkeypatch):
    rows = (f"{row % 100},{('user', 'agent')[row // 100 % 2]},{'lamps ' * 500}{row}\n" for row in range(2000))
    path = tmp_path / "log.csv"
    path.write_text("chat,role,text\n" + "".join(rows))
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(containers, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)  # This limit is only for what must be held.
    next(stream_dialogues([path]))  # What is set up on first use does not count.
    tracemalloc.start()
    try:
        lengths = [len(dialogue.turns) for dialogue in stream_dialogues([path])]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert lengths == [20] * 100 and peak < path.stat().st_size / 4
