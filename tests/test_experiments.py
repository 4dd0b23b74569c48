"""Corpora by name, the plans, and `reproduce` at toy size."""

import hashlib
import json
import math
import random
import re
import shutil
import socket
import tarfile
import threading
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from toys import TOY

from rejoinder import RejoinderError, reproduce
from rejoinder.dialogues.dialogue import Dialogue, Turn, reply_texts
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.document import Table
from rejoinder.experiments import corpora, labels, runs
from rejoinder.experiments.circa import read_circa
from rejoinder.experiments.curves import read_curves
from rejoinder.experiments.datasets import prepare_dataset, without_near_copies
from rejoinder.experiments.labeller import Labeller
from rejoinder.experiments.plan import PAPERS, SCALES, Effort, Scale, load_paper, load_scale, plan_rows, select_runs
from rejoinder.experiments.results import Lead
from rejoinder.experiments.theory import check_theory, least_kl, measure_thresholds
from rejoinder.model.base import Losses
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.losses import relaxed_kl
from rejoinder.readers import read_dialogues
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.loading import load_recipe
from rejoinder.training.monitor import Tally


def texts(dialogues):
    return [[turn.text for turn in dialogue.turns] for dialogue in dialogues]


def write_splits(folder, **splits):
    folder.mkdir(exist_ok=True)
    for name, dialogues in splits.items():
        (folder / f"{name}.txt").write_text("".join(" __eou__ ".join(turns) + " __eou__\n" for turns in dialogues))
    return folder


def test_each_paper_prepares_a_corpus_in_its_own_way(tmp_path):
    long, fresh = ["one two three four", "five six seven"], ["x y", "z", "w"]
    data = write_splits(
        tmp_path / "data", train=[["a", "b", "a", "b"], long], validation=[["c", "d"]], test=[long, fresh]
    )
    sun, dai = (prepare_dataset(paper, "dailydialog", data, tmp_path / paper) for paper in PAPERS)
    read = lambda dataset, split: texts(read_dialogues([dataset.path(split)]))  # noqa: E731
    assert read(sun, "train") == [["a", "b"], ["b", "a"], long]
    assert read(sun, "test") == read(sun, "clean") == [["x y", "z"], ["z", "w"]]
    assert (read(dai, "test"), read(dai, "clean")) == ([long, fresh], [fresh])
    with pytest.raises(RejoinderError, match="holds other data"):
        prepare_dataset("dai", "dailydialog", data, tmp_path / "sun")


def test_personachat_loses_its_personas_and_missing_splits_are_declared(tmp_path):
    lines = (f"1 your persona: i ski.\n2 hi {n} !\tyo {n}\t\tno|yo\n3 ok\tbye\n" for n in range(20))
    (tmp_path / "valid_self_original.txt").write_text("".join(lines))
    splits = corpora.load_splits("personachat", tmp_path)
    assert [len(part) for part in (splits.train, splits.valid, splits.test)] == [16, 2, 2]
    assert ["hi 3!", "yo 3", "ok", "bye"] in texts(splits.train + splits.valid + splits.test)
    assert "No train or test split" in splits.note
    with pytest.raises(RejoinderError, match="holds no file of dailydialog"):
        corpora.load_splits("dailydialog", tmp_path)


def test_opensubtitles_is_cut_at_pauses_and_split_by_film(tmp_path):
    def film(name):
        times = ((1, 2), (3, 4), (9, 10), (11, 12))
        time = '<time id="T{0}" value="00:00:{1:02},000"/>'.format
        cues = (f"<s>{time('S', start)}<w>-</w><w>{name}</w><w>!</w>{time('E', end)}</s>" for start, end in times)
        return f"<document>{''.join(cues)}</document>"

    with zipfile.ZipFile(tmp_path / "en.zip", "w") as archive:
        for number in range(20):
            archive.writestr(f"OpenSubtitles/xml/en/1999/{number // 2}/{number}.xml", film(f"film{number // 2}"))
    splits = corpora.load_splits("opensubtitles", tmp_path)
    (first, second), (other, _) = texts(splits.test), texts(splits.valid)
    assert first == second != other and re.fullmatch(r"film\d!", first[0]) and len(first) == 2
    assert len(splits.train) == 16 and first not in texts(splits.train)


def star_event(agent, action, text):
    return {"Agent": agent, "Action": action, "Text": text}


def test_star_keeps_the_frequency_of_templates_and_splits_both_editions_alike(tmp_path):
    rng, folder, converted = random.Random(0), tmp_path / "STAR" / "dialogues", []
    folder.mkdir(parents=True)
    for number in range(61):
        wish = " ".join(f"w{rng.randrange(999)}" for _ in range(12))
        events = [
            star_event("UserGuide", "instruct", "Act confused."),
            star_event("User", "utter", "Hi"),
            star_event("Wizard", "request_suggestions", "greet"),
            star_event("Wizard", "pick_suggestion", "Hello, how can I help?"),
            star_event("User", "utter", wish),
            {"Agent": "KnowledgeBase", "Action": "return_item"},
            star_event("Wizard", "utter", "Done."),
        ]
        level = "Complete" if number else "DisconnectDuringDialogue"
        record = {"DialogueID": number, "CompletionLevel": level, "Events": events}
        (folder / f"{number}.json").write_text(json.dumps(record, indent=4))
        said = zip(["user", "agent"] * 2, ["Hi", "Hello, how can I help?", wish, "Done."], strict=True)
        converted.append(json.dumps({"turns": [{"speaker": speaker, "text": text} for speaker, text in said]}))
    (tmp_path / "star.jsonl").write_text("\n".join(converted[1:]))
    theirs = prepare_dataset("sun", "star", tmp_path / "STAR", tmp_path / "theirs")
    ours = prepare_dataset("dai", "star", tmp_path / "star.jsonl", tmp_path / "ours")
    splits = ("train", "valid", "test")
    assert all(theirs.path(split).read_text() == ours.path(split).read_text() for split in splits)
    corpus = load_corpus([ours.path(split) for split in splits], [ours.path("valid")], ours.repliers, seed=0)
    assert Counter(reply_texts(corpus.train)) == {"Hello, how can I help?": 60, "Done.": 60}
    assert ours.path("clean").read_text() == ours.path("test").read_text()
    with pytest.raises(RejoinderError, match=r"holds dialogues/\*.json with --data"):
        corpora.load_splits("star", None)


def test_a_near_copy_is_a_leak_and_a_shared_template_is_not():
    template = "Could I get your name and your account number please"
    trained, copy, other = (
        Dialogue((Turn("user", text), Turn("assistant", template)))
        for text in (
            "I lost my card on the train to Leeds this morning and need a new one",
            "I lost my card on the train to Leeds this morning and need a new one soon",
            "What will the weather be like in Boston when my sister lands on Friday",
        )
    )
    assert without_near_copies([copy, other], [trained]) == [other]


def write_circa(path, count):
    """Model-written. Each question comes in two spellings."""
    answers = {
        "I love {}.": "Yes",
        "I hate {}.": "No",
        "If {} is free.": "Yes, subject to some conditions",
        '"Hm': "NA",
    }
    rows = [
        f"{n}\tA situation.\t{form.format(n)}\tI do.\t{answer.format(f'thing{n}')}\tYes#No\tNA\t{label}\r\n"
        for n in range(count)
        for form in ("Do you like thing{}?", "do you like thing{} ?")
        for answer, label in answers.items()
    ]
    header = "id\tcontext\tquestion-X\tcanquestion-X\tanswer-Y\tjudgements\tgoldstandard1\tgoldstandard2\r\n"
    path.write_bytes((header + "".join(rows)).encode("utf-8-sig"))
    return path


def test_circa_is_split_by_question_and_training_sees_no_label(tmp_path):
    path = write_circa(tmp_path / "circa-data.tsv", 40)
    dataset = prepare_dataset("sun", "circa", tmp_path, tmp_path / "out")
    train, valid, test = (read_dialogues([dataset.path(split)]) for split in ("train", "valid", "test"))
    questions = [{dialogue.turns[0].text for dialogue in part} for part in (train, valid, test)]
    assert sum(map(len, questions)) == len(set().union(*questions)) == 40
    assert len(train) == 8 * len(questions[0]) and {len(case.references) for case in test} == {8}
    assert dataset.questions["test"][0].labels == ("yes", "no", "conditional", "unclear") * 2
    assert "conditional" not in dataset.path("train").read_text()
    records = (
        {"context": [each.text], "good": each.answers, "labels": {"good": each.labels}} for each in read_circa(path)
    )
    (tmp_path / "circa.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert read_circa(tmp_path / "circa.jsonl") == read_circa(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(RejoinderError, match="line 321"):
        read_circa(path)


def test_a_corpus_overlays_a_scale_and_a_row_keeps_its_work_when_others_change(tmp_path):
    def rows(extra, corpus="star"):
        (tmp_path / "own.toml").write_text(
            'description = ""\nseeds = 1\njudged = 2\ndistance_pairs = 2\n'
            "effort = { contexts = 2, likelihood_replies = 2, draws = 1 }\n"
            'settings = { "training.steps" = 5, "backbone.layers" = 1 }\n'
            '[corpora.star]\nseeds = 2\nrows.sun = ["transformer", "chvt", "chvt-no-codes"]\n'
            f'settings = {{ "training.steps" = 7 }}\n{extra}'
        )
        return plan_rows("sun", load_paper("sun"), load_scale(str(tmp_path / "own.toml"), corpus))

    plain = rows("")
    assert {(row.settings["training.steps"], row.settings["backbone.layers"]) for row in plain} == {(7, 1)}
    assert {row.settings["training.steps"] for row in rows("", "circa")} == {5}
    changed = rows('recipes.chvt-no-codes = { "loss.kl" = 0.5 }\nrecipes.transformer = { "reply.beams" = 2 }')
    assert [old.training_key == new.training_key for old, new in zip(plain, changed, strict=True)] == [
        True,
        True,
        False,
    ]
    order = [run.name for run in select_runs(plain, ["chvt-seed1", "report", "transformer"], ["report"])]
    assert order == ["chvt-seed1", "transformer-seed0", "transformer-seed1"]
    with pytest.raises(RejoinderError, match="'chtv'"):
        rows("recipes.chtv = {}")


def test_the_keys_of_stored_work_stay_the_same_while_its_recipe_does():
    """If this fails though `transformer.toml` is as it was, every folder of `reproduce` would be trained anew."""
    effort = Effort(contexts=2, likelihood_replies=2, draws=1)
    scale = Scale(description="", seeds=1, effort=effort, judged=2, distance_pairs=2, settings={})
    row = plan_rows("sun", load_paper("sun"), scale)[0]
    assert (row.name, row.training_key, row.output_key) == ("transformer", "f1317c13e5", "01a7b47d9d")


def test_a_download_is_used_only_if_its_checksum_is_right(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "corpus.tar.gz", "w:gz") as archive:
        for name in ("train", "valid", "test"):
            (tmp_path / name).write_text(json.dumps({"dialogue": [{"text": f"{name} ?"}, {"text": "Yes ."}]}))
            archive.add(tmp_path / name, f"{name}.json")
    monkeypatch.setattr(corpora.pooch, "os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = replace(corpora.SOURCES["dailydialog"], url=f"http://127.0.0.1:{server.server_port}/corpus.tar.gz")
        monkeypatch.setitem(corpora.SOURCES, "dailydialog", source)
        with pytest.raises(RejoinderError, match="does not match"):
            corpora.load_splits("dailydialog", None)
        right = hashlib.sha256((tmp_path / "corpus.tar.gz").read_bytes()).hexdigest()
        monkeypatch.setitem(corpora.SOURCES, "dailydialog", replace(source, sha256=right))
        assert texts(corpora.load_splits("dailydialog", None).test) == [["test?", "Yes."]]
        server.shutdown()


@pytest.mark.parametrize("corpus", corpora.SOURCES)
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", PAPERS)
def test_every_planned_run_is_a_valid_recipe_and_in_a_table(name, scale, corpus):
    paper = load_paper(name)
    rows = plan_rows(name, paper, load_scale(scale, corpus))
    recipes = {
        row.name: load_recipe(row.recipe, row.settings | row.entry.reply | row.entry.paper_reply) for row in rows
    }
    assert recipes.keys() <= {row for table in paper.tables.values() for row in table}
    steps = {name: recipe.training.steps + recipe.stages.reference_steps for name, recipe in recipes.items()}
    compared = [pair for pair in paper.comparisons if steps.keys() >= set(pair)]
    assert compared and all(steps[method] == steps[baseline] > 0 for method, baseline in compared)


def test_the_theorem_and_the_proposition_hold_only_under_their_assumptions():
    equal, unequal, bound, positive, mixed = (check.holds for check in check_theory())
    assert equal == bound == positive == 1 and unequal < 0.01 and mixed < 0.5


def test_exact_thresholds_agree_with_descent_and_the_batch_estimate_with_the_loss():
    rng = torch.Generator().manual_seed(0)
    posteriors = [Gaussian(torch.randn(n, 3, generator=rng).double() + 1, torch.zeros(n, 3).double()) for n in (4, 7)]
    priors = [Gaussian(own.mean.mean(0, keepdim=True), own.log_variance[:1]) for own in posteriors]
    found = measure_thresholds(posteriors, priors, batch_size=11, assumed_replies=8)
    least = [least_kl(own.mean.T, torch.ones_like(own.mean.T)).sum().item() / len(own.mean) for own in posteriors]
    assert found.xi == pytest.approx(np.mean(least)) and found.kl > found.xi
    pooled = Gaussian(*map(torch.cat, zip(*posteriors, strict=True)))
    assert found.batch_eta == pytest.approx(100 - relaxed_kl(torch.full((11,), 100.0), pooled, 8)[0].item(), abs=1e-4)
    two = Gaussian(torch.tensor([[0.0], [2.0]]), torch.zeros(2, 1))  # the proposition is tight here
    by_hand = measure_thresholds([two], [two.select(torch.tensor([0]))], batch_size=2, assumed_replies=2)
    assert [by_hand.xi, by_hand.eta, by_hand.kl] == pytest.approx([math.log(2) / 2, math.log(2) / 2, 1])


def test_codes_line_up_with_labels_only_if_they_know_more_than_the_question():
    mixed = [["yes", "no"] * 5 + ["unclear"]] * 40
    exact = labels.alignment([[0, 1] * 5 + [0]] * 40, mixed)
    assert exact.information == pytest.approx(math.log(2)) == exact.label_entropy
    assert max(exact.shuffled, exact.shuffled_within_question) < 0.01 and exact.counts[0] == {"yes": 200}
    by_question = labels.alignment([[0] * 10, [1] * 10] * 20, [["yes"] * 10, ["no"] * 10] * 20)
    assert by_question.information == pytest.approx(by_question.shuffled_within_question)
    assert by_question.shuffled < 0.01


def test_both_sides_and_changes_of_label_are_counted(tmp_path):
    questions = read_circa(write_circa(tmp_path / "circa-data.tsv", 30))
    labeller, asked = Labeller(questions[:20], questions[20:26]), questions[26:]
    loves, hates = ([f"I {verb} thing{n}." for n in range(26, 30)] for verb in ("love", "hate"))
    replies = [[loves[0], hates[0]], [loves[1], "If thing27 is free."], [hates[2]], []]
    assert labels.both_sides(labeller, asked, replies).any_label.value == 25
    labeller.min_probability = 0.5
    after = [[loves[0].upper()], [f"{loves[1]} I love it."], [hates[2]], [hates[3]]]
    found = labels.latent_effect(labeller, asked, [[text] for text in loves], after)
    assert (found.reworded.value, found.relabelled.value) == pytest.approx((75, 200 / 3))
    labeller.min_probability = 1
    assert labels.both_sides(labeller, asked, replies).confident.value == 0


def test_chance_for_the_contrastive_loss_leaves_out_copies_and_counts_mined_negatives(tmp_path):
    batch = Batch.of_pairs([([1], [5, 2]), ([1], [5, 2]), ([1], [6, 2])], torch.device("cpu"))
    tally = Tally()
    tally.add(Losses({"reply": torch.full((3,), 8.0), "contrastive": torch.ones(3)}), batch)
    (tmp_path / "training").mkdir()
    lines = (json.dumps({"split": split, "step": 20} | tally.figures()) for split in ("train", "valid"))
    (tmp_path / "training" / "log.jsonl").write_text("\n".join(lines))
    curves, candidates = read_curves(tmp_path, hard_negatives=3), (2 * 2 * 3) ** (1 / 3)
    assert curves["reply"]["valid"].nats == [4] and "kl" not in curves
    chances = [curve.chance for curve in curves["contrastive"].values()]
    assert chances == pytest.approx([math.log(candidates + 3), math.log(candidates)])


def test_less_sameness_is_better_and_replies_stay_text_in_markdown():
    lower = {"method": "a", "baseline": "b", "estimate": Estimate(-2, -3, -1), "p": 0, "seeds": [-2]}
    assert [Lead(figure=figure, **lower).verdict for figure in ("sameness", "match")] == ["better", "worse"]
    table = Table(["", "reply"], [["a", "<b>|*x*\n[y](z)"]])
    assert table.as_markdown() == "|  | reply |\n| --- | --- |\n| a | \\<b\\>\\|\\*x\\*<br>\\[y\\](z) |"


@pytest.fixture
def toy_reproduction(tmp_path, vectors_file):
    rng = random.Random(0)
    log = [[f"{m['content']} {rng.random():.3f}" for m in turns] for turns in helpdesk_log(40, seed=0)]
    fresh = [[" ".join(rng.sample(text.split(), len(text.split()))) for text in turns] for turns in log[:3]]
    data = write_splits(tmp_path / "data", train=log[:30], valid=log[30:35], test=log[35:] + fresh)
    settings = TOY | {"backbone.base": "", "backbone.reply_tokens": 8, "training.steps": 3}
    (tmp_path / "toy.toml").write_text(
        'description = "Toy."\nseeds = 2\njudged = 4\ndistance_pairs = 8\n'
        "effort = { contexts = 6, likelihood_replies = 3, draws = 2 }\n[settings]\n"
        + "".join(f'"{key}" = {json.dumps(value)}\n' for key, value in settings.items())
    )
    return {"out": tmp_path / "out", "data": data, "scale": tmp_path / "toy.toml", "vectors": vectors_file}


def test_reproduce_sun_does_what_is_asked_once_and_reports_it(toy_reproduction, monkeypatch, command):
    only = ["transformer", "transformer-reranked", "chvt", "theory", "distances"]
    results = reproduce("sun", only=only, quiet=True, **toy_reproduction)
    assert list(results.rows) == only[:3] and "gvt" in results.missing
    assert results.rows["chvt"].published["bleu_1"] == 0.3472 and len(results.rows["chvt"].paper["bleu_1"].seeds) == 2
    assert len(results.distances["[CLS]"]["mean_distance"]) == 12
    monkeypatch.setattr("rejoinder.experiments.reproduce.train_run", None)
    options = [f"--{key}={value}" for key, value in toy_reproduction.items()]
    done = command("reproduce", "sun", "--only=chvt", *options)
    folder = toy_reproduction["out"] / "sun-dailydialog-toy"
    assert done.status == 0 and "chvt over transformer" in done.out
    assert json.loads((folder / "results.json").read_text()) == results.model_dump(mode="json")
    page = (folder / "report.html").read_text()
    assert page.count('src="data:image/svg') == 6 and "http" not in page.replace("http-equiv", "")
    assert all(part in page for part in ("published", "random", "true replies", "Theorem 1", "when measured truly"))
    assert "| chvt ×2 | " in (folder / "report.md").read_text()
    chvt = results.rows["chvt"]
    assert [set(seed) for seed in chvt.curves] == [{"reply", "kl"}] * 2 and len(chvt.latent_map.means) == 6
    assert "Choose from transformer" in command("reproduce", "sun", "--only=cvae", *options).err


def test_reproduce_dai_shares_one_matcher_and_plots_the_sweep(toy_reproduction):
    results = reproduce("dai", only=["cvae", "cvae-cl", "cvae-cl-2", "negatives"], quiet=True, **toy_reproduction)
    folder = toy_reproduction["out"] / "dai-dailydialog-toy"
    assert len(list((folder / "matchers").iterdir())) == 1 and not list(folder.glob("models/*/training/stages"))
    contrastive = results.rows["cvae-cl"].curves[0]["contrastive"]
    candidates = {split: math.exp(curve.chance) for split, curve in contrastive.items()}
    assert candidates == pytest.approx({"train": 4 + 3, "valid": 4}, abs=0.01)  # a batch's replies, and the mined ones
    assert all(curve.nats[0] > curve.chance for curve in contrastive.values())  # it is untrained
    assert results.rows["cvae"].curves[0]["reply"]["valid"].nats[0] == pytest.approx(math.log(500), abs=0.5)
    assert len(results.negatives.examples[0].negatives) == 3
    assert all(part in (folder / "report.html").read_text() for part in ("The weight sweep", "Mined negatives"))

    def compared_figures(suggestions):
        """The toys are untrained, and most of what they write is filtered out."""
        for path in (folder / "answers").glob("*.json"):
            output = json.loads(path.read_text())
            path.write_text(json.dumps(output | {"suggestions": [suggestions] * len(output["suggestions"])}))
        return {lead.figure for lead in reproduce("dai", only="report", quiet=True, **toy_reproduction).leads}

    assert compared_figures(["Yes.", "No."]) == {"bleu_f1", "match", "specific", "sameness", "log_likelihood"}
    assert compared_figures(["Yes."]) == {"bleu_f1", "match", "specific", "log_likelihood"}


@pytest.fixture
def toy_circa(toy_reproduction, tmp_path, monkeypatch):
    """The toy scale without word vectors, and no network."""
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    scale = toy_reproduction["scale"]
    scale.write_text('vectors = ""\n' + scale.read_text().replace("seeds = 2", "seeds = 1"))
    data = write_circa(tmp_path / "circa-data.tsv", 80)
    return {"out": tmp_path / "out", "corpus": "circa", "data": data, "scale": scale}


def test_circa_is_studied_from_finished_models_without_network(toy_circa, monkeypatch):
    only = ["transformer", "chvt", "chvt-no-gaussian", "chvt-no-codes"]
    results = reproduce("sun", only=only, quiet=True, **toy_circa)
    found, folder = results.labels, toy_circa["out"] / "sun-circa-toy"
    sources = ["transformer: beams", "transformer: samples", "chvt: codes", "chvt-no-codes: z"]
    assert [found.both_sides[source].replies for source in sources] == [8] * 4
    assert found.controls["people's answers"].by_people.value == found.labeller.accuracy == 100
    assert found.controls["only those on the commoner side"].any_label.value == 0
    assert list(found.alignment) == only[1:3] and list(found.thresholds) == ["chvt", "chvt-no-codes"]
    assert [list(own) for own in found.changes.values()] == [["code", "z"], ["code"], ["z"]]
    assert "average" not in results.rows["chvt"].paper and "No word vectors" in (folder / "report.html").read_text()
    shutil.rmtree(folder / "studies")
    monkeypatch.setattr("rejoinder.experiments.reproduce.train_run", None)
    assert reproduce("sun", only=only, quiet=True, **toy_circa) == results


def test_slices_of_time_end_in_the_same_results(toy_circa, tmp_path, monkeypatch, command):
    whole = reproduce("sun", only="chvt", quiet=True, **toy_circa | {"out": tmp_path / "whole"})
    monkeypatch.setattr(runs, "_PIECE_SIZE", whole.rows["chvt"].contexts - 1)
    options = [f"--{key}={value}" for key, value in toy_circa.items()]
    stops = 0
    while (done := command("reproduce", "sun", "--only=chvt", "--minutes=1e-9", *options)).status == 75:
        assert "The same command goes on" in done.err
        stops += 1
        assert stops < 20
    assert done.status == 0 and stops == 3 + 5 + 1  # the steps, the pieces of answering, and the study
    sliced = json.loads((toy_circa["out"] / "sun-circa-toy" / "results.json").read_text())["rows"]["chvt"]
    expected = whole.rows["chvt"].model_dump(mode="json")
    assert all(sliced[part] == expected[part] for part in ("paper", "default", "likelihood", "examples"))
