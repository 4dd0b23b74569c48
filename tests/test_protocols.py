"""The papers' metrics against their formulas, and comparisons between systems."""

import csv
import gzip
import json
import math
import random
import struct
from collections import Counter

import numpy as np
import pytest
import torch
from toys import messages, write_answers, write_log

from rejoinder import RejoinderError, compare, evaluate
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation.bootstrap import Measure, paired
from rejoinder.evaluation.likelihood import ScoredReference, active_units, summarise_likelihood
from rejoinder.evaluation.protocols.bleu import SMOOTHINGS, paper_tokens, sentence_bleu
from rejoinder.evaluation.protocols.common import MetricOptions, TokenisedCase
from rejoinder.evaluation.protocols.dai import dai_columns
from rejoinder.evaluation.protocols.sun import sun_columns
from rejoinder.evaluation.protocols.word_vectors import Vectors, load_vectors
from rejoinder.evaluation.sheets import fleiss_kappa
from rejoinder.model.base import Evidence

VECTORS = Vectors("toy", 2, {"a": np.array([1.0, 0]), "b": np.array([0, 2.0]), "c": np.array([-1.0, 0])})


def item(reference, *replies, context=""):
    return TokenisedCase(context.split(), reference.split(), [reply.split() for reply in replies])


def values(columns):
    return {name: column.measure.value for name, column in columns.items()}


@pytest.mark.parametrize(
    ("release", "third"),
    [("3.4", 1 / (2 + 5 / math.log(4))), ("3.5", (2 + 5 / math.log(4)) / 2), ("3.7", math.log(4) / 20)],
)
def test_each_nltk_fills_a_missing_order_in_its_own_way(release, third):
    reply, reference, brevity = list("abxd"), list("abcde"), math.exp(1 - 5 / 4)  # precisions 3/4, 1/3 and 0
    assert sentence_bleu(reply, reference, [1 / 3] * 3, f"4@{release}") == pytest.approx(
        brevity * (third / 4) ** (1 / 3)
    )
    first = (7 / 4 + 3 / 4 + 1 / 3) / 3
    second = (first + 1 / 3 + third) / 3
    expected = brevity * (first * second * (second + third) / 3) ** (1 / 3)
    assert sentence_bleu(reply, reference, [1 / 3] * 3, f"7@{release}") == pytest.approx(expected)


def test_bleus_edges():
    assert [sentence_bleu(["a"], ["a"], [0.5, 0.5], f"4@{release}") for release in ("3.4", "3.5", "3.7")] == [0, 0, 1]
    assert sentence_bleu(list("abcde"), list("abcde"), (1, 0, 0, 0), "7@3.4") == pytest.approx(4 / 3)
    assert sentence_bleu(list("aaaa"), list("ab"), [1], "4@3.7") == 1 / 4
    rng = random.Random(0)
    for smoothing in SMOOTHINGS * 50:
        reply, reference = (rng.choices("abcdefg", k=rng.randint(0, 7)) for _ in range(2))
        assert (sentence_bleu(reply, reference, [0.25] * 4, smoothing) > 0) <= bool(set(reply) & set(reference))


def test_tokens_do_not_depend_on_spacing():
    assert paper_tokens("I don't know...") == paper_tokens("i do n't know ...") == ["i", "don", "'", "t", "know", "..."]


def test_the_dai_protocol_by_hand():
    found = values(dai_columns([item("a b", "a a", "b c", "")], None, VECTORS, MetricOptions()))
    bleu = [sentence_bleu([*r, "</s>"], ["a", "b", "</s>"], [1 / 3] * 3, "7@3.4") for r in ("aa", "bc", "")]
    recall, precision = max(bleu), sum(bleu) / 3
    assert found == pytest.approx(
        {"bleu_recall": recall, "bleu_precision": precision, "bleu_f1": 2 / (1 / recall + 1 / precision)}
        | {"average": 3 / 5, "extrema": 3 / 5, "greedy": 3 / 4}  # the last from another reply than the first two
        | {"intra_1": 1.5 / 3, "intra_2": 2 / 3, "inter_1": 3 / 4, "inter_2": 1, "length": 4 / 3},
        abs=1e-4,
    )
    rare, known = (values(dai_columns([item("x", "y")], words, VECTORS, MetricOptions())) for words in ({"a"}, None))
    assert rare["average"] == pytest.approx(1) and rare["bleu_f1"] > known["bleu_f1"]  # unknown words match


def test_the_sun_protocol_by_hand():
    items = [item("a", "a b x", context="b"), item("a", "y x", context="a")]
    columns = sun_columns(items, set("abc"), Counter(a=1, z=999), VECTORS, MetricOptions())
    found, length = values(columns), math.hypot(0.5, 2)  # a word of frequency 0.001 counts half
    assert [found[f"distinct_{n}"] for n in (1, 2, 3)] == [3 / 5, 1, 1] and found["length"] == 2.5
    assert (found["average"], found["coherence"]) == pytest.approx((0.5 / length, 2 / length))
    assert (found["extrema"], found["greedy"]) == pytest.approx((1 / 5**0.5, 3 / 4))
    assert found["bleu_3"] == sentence_bleu(list("abx"), ["a"], (0.33, 0.33, 0.33, 0), "7@3.4") / 2
    assert columns["average"].signature == "sun|tok:wordpunct-lower|vocab:3|vectors:toy|dropped:1"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", b"tea 1 2\n. . . 0 0\ncaf\xc3\xa9 -3 4.5\n"),
        ("glove.txt", b"\xef\xbb\xbftea 1 2 \r\n\r\ncaf\xc3\xa9 -3 4.5\r\ntea 9 9"),
        ("w2v.vec.gz", gzip.compress(b"2 2\ntea 1 2\ncaf\xc3\xa9 -3 4.5\n")),
        ("w2v.bin", b"2 2\ntea " + struct.pack("<2f", 1, 2) + b"\ncaf\xc3\xa9 " + struct.pack("<2f", -3, 4.5)),
    ],
)
def test_vector_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = load_vectors(str(tmp_path / name), ["tea", "café", ".", "absent"]).by_word
    assert {word: vector.tolist() for word, vector in found.items()} == {"tea": [1, 2], "café": [-3, 4.5]}


@pytest.mark.parametrize("content", [b"", b"a 1 2\ntea 1", b"tea one two", b"tea nan 1", b"other 1 2"])
def test_a_bad_vector_file_is_refused(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(RejoinderError, match="GloVe or word2vec"):
        load_vectors(str(tmp_path / "v.txt"), ["tea"])


def test_the_bootstrap_is_paired_and_keeps_its_error_rate():
    rng = np.random.default_rng(0)
    shared = rng.normal(0, 10, 200)
    small = paired(Measure.mean(shared + rng.normal(0.1, 0.1, 200)), Measure.mean(shared))
    assert small.p < 0.01 and small.lead.high - small.lead.low == pytest.approx(2 * 1.96 * 0.1 / 200**0.5, rel=0.2)
    alarms = [paired(*map(Measure.mean, rng.normal(0, 1, (2, 200)))).p < 0.05 for _ in range(300)]
    assert 0.02 < np.mean(alarms) < 0.09
    assert paired(Measure.mean(shared), Measure.mean(shared)).p == 1
    distinct = Measure.distinct([list(map(str, rng.integers(500, size=5))) for _ in range(200)]).estimate()
    assert distinct.low < distinct.value < distinct.high < distinct.low + 0.1


def test_three_perplexities_by_hand():
    likelihood, ratio = torch.tensor([[0.4, 0.2], [0.1, 0.3]]).log(), torch.tensor([0.5, 1.0]).log()
    evidence = Evidence(likelihood, torch.full((2,), 0.5).log(), ratio, torch.tensor(0.7))
    found = summarise_likelihood(
        [ScoredReference(evidence, tokens=2, words=1, conversation=0)], has_codes=True, has_gaussian=True
    )
    assert found.reconstruction_perplexity.value == pytest.approx((0.4 * 0.3) ** -0.25)
    assert found.elbo_perplexity.value == pytest.approx((0.3 * 0.2) ** -0.25 * math.exp(0.35))
    assert found.perplexity.value == pytest.approx(((0.3 * 0.5 + 0.2) / 2) ** -0.5)
    assert found.code_shares == [0, 1] and found.tokens_per_word == 2
    assert active_units(torch.tensor([[0, 5, 0.075], [1, 5, -0.075]])) == 2  # the last only with n - 1


@pytest.fixture
def contest(tmp_path):
    """Forty contexts, the true replies as one system's answers, and a stock phrase as another's."""
    log = [turns[:2] for turns in helpdesk_log(40, seed=5)]
    good = write_answers(tmp_path / "good.jsonl", [[turns[1]["content"]] for turns in log])
    return write_log(tmp_path / "test.jsonl", log), good, write_answers(tmp_path / "bad.jsonl", [["=1+1 <b>"]] * 40)


@pytest.mark.parametrize("protocol", ["dai", "sun"])
def test_a_file_of_replies_is_scored_beside_chance_and_truth(contest, vectors_file, protocol):
    report = evaluate(contest[0], replies=contest[1], protocol=protocol, vectors=vectors_file, smoothing="7@3.7")
    assert list(report.scores) == ["system", "random", "fixed", "echo", "truth"]
    assert report.scores["system"]["average"].value == pytest.approx(1)
    assert {name: lead.low > 0 for name, lead in report.leads.items()} == {"random": True, "fixed": True, "echo": True}
    assert report.verdicts[1].startswith("It beats giving one fixed sentence")
    assert {"smooth:7@3.7", "vectors:vectors.txt"} <= {
        part for s in report.signatures.values() for part in s.split("|")
    }


def test_the_command_prints_signatures_and_writes_a_page_where_text_stays_text(command, contest, make_base, tmp_path):
    page, options = tmp_path / "report.html", ("--protocol", "sun", "--vectors", make_base("bert"))
    done = command("evaluate", contest[0], "--replies", contest[2], *options, "--report", page)
    assert done.status == 0 and "smooth:7@3.4" in done.out and "coherence" in done.out
    assert "&lt;b&gt;" in page.read_text() and "<b>" not in page.read_text()
    for bad in (["--protocol", "x"], ["--smoothing", "9"], ["--judge", "dialogrpt"], ["--report", contest[0]]):
        assert command("evaluate", contest[0], "--replies", contest[2], *bad).status == 1


def test_two_systems_are_compared(command, contest, trained):
    figures = compare(*contest).figures
    assert figures["match"].lead.low > 50 and figures["match"].p < 0.01 and figures["specific"].second == 0
    assert "specific" in command("compare", contest[0], "--first", trained(), "--second", trained("chvt")).out


def test_fleiss_kappa_by_hand():
    assert fleiss_kappa(np.array([[3, 0], [2, 1], [0, 3]])) == pytest.approx((7 / 9 - 41 / 81) / (40 / 81))
    assert fleiss_kappa(np.array([[3, 0], [3, 0]])) is None is fleiss_kappa(np.array([[1, 0], [0, 1]]))


def test_sheets_are_blind_and_come_back_as_wins_and_losses(command, contest, tmp_path):
    data, good, bad = contest
    folder, options = tmp_path / "sheets", ("--first", good, "--second", bad, "--raters", 2)
    assert command("sheets", data, *options, "--out", folder).status == 0
    assert command("sheets", data, *options, "--out", folder).status == 1
    sheets, key, orders = sorted(folder.glob("*.csv")), ("--key", folder / "key.json"), []
    assert "rater-1.csv, line 7: diversity is empty" in command("tally", *sheets, *key).err
    for path, separator in zip(sheets, ",;", strict=True):
        lines = list(csv.reader(path.open(encoding="utf-8-sig")))
        rows = lines[6:]
        assert "good" not in str(lines) and not any(cell.startswith("=") for row in rows for cell in row)
        assert sum("1+1" in row[2] for row in rows) == 20
        orders.append([row[1] for row in rows])
        for row in rows:
            row[4:] = ("b", "A", "Tie") if "1+1" in row[2] else (" a", "B", "=")
        with path.open("w", encoding="cp1252", newline="") as file:
            csv.writer(file, delimiter=separator).writerows(lines)
    found = json.loads(command("tally", *sheets, *key, "--json").out)["questions"]
    assert (
        orders[0] != orders[1]
        and [found["diversity"]["win"], found["relevance"]["loss"], found["fluency"]["tie"]] == [100] * 3
    )
    assert "already read" in command("tally", sheets[0], sheets[0], *key).err
    assert "not a sheet" in command("tally", write_log(tmp_path / "x", [messages("a")]), *key).err
