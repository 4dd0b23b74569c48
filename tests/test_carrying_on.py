"""`train --from`: next week's conversations."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import batch_of, messages, same_weights, snapshot, train_toy, write_log

from rejoinder import Responder, train
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.dialogues.synthetic import helpdesk_log
from rejoinder.evaluation.eval_set import recorded_training_data
from rejoinder.retrieval.building import build_memory
from rejoinder.retrieval.merging import merged_phrases
from rejoinder.retrieval.phrases import Phrases
from rejoinder.store.config import read_config
from rejoinder.store.folder import load_model
from rejoinder.training.trainer import Stepper

STORED = Path(__file__).parent / "stored"
QUICK = {"training.checked_replies": 0}
SUBJECTS = {
    "password": ("I cannot log in, my {} password fails", "Please reset the password from the login page."),
    "invoice": ("Could you resend the {} invoice", "The invoice is in the billing section."),
    "voucher": ("My {} gift code is refused at checkout", "That gift code has expired, so here is another."),
}


def week(subject, count=30):
    request, reply = SUBJECTS[subject]
    words = ["old", "new", "second", "first", "last", "usual"]
    return [messages(f"{request.format(words[n % 6])} {'.' * (n // 6)}", reply) for n in range(count)]


def first_reply(folder, message, **settings):
    return Responder.load(folder, settings).suggest(message, always=True)[0].text


def instant(conversations, out, **options):
    log = write_log(out.with_name(f"{out.name}-{random.random()}.jsonl"), conversations)
    return train(log, out, **{"recipe": "instant", "settings": QUICK, "quiet": True} | options)


@torch.no_grad()
def surprise(folder, log):
    """The network's, at each conversation's first reply."""
    model = load_model(folder)
    pairs = [(model.context([Turn("user", a["content"])]), model.tokenizer.encode(b["content"])) for a, b, *_ in log]
    return model.system.cpu()(batch_of(pairs)).nll.mean().item()


@pytest.fixture
def first(tmp_path):
    instant(helpdesk_log(100, seed=0), tmp_path / "first")
    return tmp_path / "first"


def test_week_after_week_nothing_is_forgotten_and_no_old_log_is_needed(first, tmp_path):
    before, model = snapshot(first), first
    for subject in SUBJECTS:
        for log in tmp_path.glob("*.jsonl"):
            log.unlink()
        summary = instant(week(subject), tmp_path / subject, from_model=model, recipe=None)
        model = tmp_path / subject
    assert snapshot(first) == before and summary.conversations > 160 and read_config(model).past.runs == 3
    for request, reply in SUBJECTS.values():
        assert first_reply(model, request.format("")) == reply
    for message in ("I want a refund for my tent.", "Where is the lamp I ordered?", "The chair arrived broken."):
        assert first_reply(model, message) == first_reply(first, message)
    assert Responder.load(model).suggest("Where is my lamp?", prefix="It is with the c")[0].text.endswith("soon.")


def test_merged_phrases_are_those_of_either_log_with_the_uses_of_both():
    def listed(trie):
        texts = [(word,) for word in trie.words]
        for link in trie.links[len(texts) :].tolist():
            texts.append((*texts[link // len(trie.words) - 1], trie.words[link % len(trie.words)]))
        assert all(texts[end] == text[1:] for text, end in zip(texts, trie.suffixes, strict=True) if len(text) > 1)
        return dict(zip(texts, trie.uses.tolist(), strict=True))

    rng = random.Random(0)
    for _ in range(20):
        old, new = (
            [" ".join(rng.choices(words, k=rng.randint(1, 12))) for _ in range(rng.randint(1, 15))]
            for words in ("abc", "bcd")
        )
        tries = [Phrases.compile(replies, range(len(replies))) for replies in (old, new)]
        merged, earlier = listed(merged_phrases(*tries, new)), listed(tries[0])
        in_new = listed(Phrases.compile(new * 2, range(2 * len(new))))
        assert merged == {text: earlier.get(text, 0) + in_new.get(text, 0) // 2 for text in earlier | listed(tries[1])}


def test_the_order_of_a_memory_does_not_follow_the_log():
    log = [
        Dialogue(tuple(Turn(m["role"], m["content"], m["role"] == "assistant") for m in turns))
        for turns in helpdesk_log(60, 0)
    ]
    (text, arrays), (other_text, others) = (build_memory(each).stored() for each in (log, log[::-1]))
    assert json.loads(text)["sentences"] == json.loads(other_text)["sentences"]
    for name in ("mentions.values", "drafts.values", "drafts_of.values", "ngram_counts"):
        assert np.array_equal(arrays[name], others[name])
    stages = arrays["stages"][np.random.default_rng(0).permutation(len(arrays["stages"])).argsort()]
    assert stages[:20].tolist() != [0, 1] * 10 != arrays["stages"][:20].tolist()


def test_a_log_in_another_language_is_answered_in_its_own(first, tmp_path):
    reply = "Das tut uns leid, wir schicken Ihnen heute noch einen neuen Artikel."
    german = [messages(f"Meine Lampe ist leider kaputt angekommen{'!' * n}", reply) for n in range(20)]
    instant(german, first, from_model=first)
    assert load_model(first).memory.languages == ["de", "en"]
    assert first_reply(first, "Guten Tag, mein Stuhl ist leider kaputt und ich brauche Hilfe.") == reply


def test_a_memory_stays_within_its_limit(first, monkeypatch):
    monkeypatch.setattr("rejoinder.retrieval.building.MAX_EXCHANGES", 100)
    instant(week("invoice"), first, from_model=first)
    assert 80 < len(load_model(first).memory.replies) < 120
    assert first_reply(first, "Could you resend the invoice") == SUBJECTS["invoice"][1]


@pytest.mark.parametrize("keeps_fingerprints", [True, False])
def test_one_customer_is_never_counted_twice(tmp_path, keeps_fingerprints):
    def with_secret(log, times):
        told = [messages(f"Where is my lamp{'?' * n}", "Your zebra is behind the new card.") for n in range(times)]
        return log + [[told_once[0] | {"customer_id": "7"}, told_once[1]] for told_once in told]

    model, old = tmp_path / "model", with_secret(helpdesk_log(60, seed=0), 3)
    instant(old, model)
    for log in (old, old[20:] + week("invoice"), with_secret(week("voucher"), 6), with_secret([], 40)):
        if not keeps_fingerprints:
            shutil.rmtree(model / "training")
        instant(log, model, from_model=model)
        assert not any(b"zebra" in content or b"behind" in content for content in snapshot(model).values())
    assert "gift" in load_model(model).lexicon.words


def test_what_is_learned_already_is_not_learned_again(tmp_path, capsys):
    model, old = tmp_path / "model", week("password")
    before = instant(old, model)
    files = snapshot(model)
    assert instant(old, model, from_model=model, quiet=False) == before and snapshot(model) == files
    assert "Nothing in these logs is new" in capsys.readouterr().err
    instant(old, tmp_path / "copy", from_model=model)
    assert first_reply(tmp_path / "copy", "password") == SUBJECTS["password"][1]
    assert instant(old[:20] + week("invoice"), model, from_model=tmp_path / "copy", overwrite=True).conversations <= 60


def test_given_all_the_old_logs_too_it_finds_what_two_weeks_share(tmp_path):
    valid = write_log(tmp_path / "valid.jsonl", week("voucher", 2))
    old, new = (
        [*week(name), messages(name, "The old page is in the login section.")] for name in ("password", "invoice")
    )
    instant(old, tmp_path / "old", valid=valid)
    for name, log in (("alone", new), ("both", old + new)):
        assert instant(log, tmp_path / name, from_model=tmp_path / "old", valid=valid).conversations == 62
    assert "page is in" not in (tmp_path / "alone/memory.json").read_text()
    assert "page is in" in (tmp_path / "both/memory.json").read_text()


def test_evaluation_knows_every_log_of_a_chain(first):
    summary = instant(week("invoice"), first, from_model=first)
    assert len(recorded_training_data(first, read_config(first).run, [])) >= summary.conversations > 110


def test_a_table_is_read_as_last_week(tmp_path):
    for subject in ("password", "invoice"):
        rows = [
            f'{n},{"Cy" if i else f"P{n}"},"{m["content"]}"\n'
            for n, turns in enumerate(week(subject))
            for i, m in enumerate(turns)
        ]
        (tmp_path / f"{subject}.csv").write_text("a,b,c\n" + "".join(rows))
    model, columns = tmp_path / "model", {"conversation": "a", "speaker": "b", "text": "c"}
    train(tmp_path / "password.csv", model, recipe="instant", columns=columns, reply_as="Cy", block=["billing"])
    train(tmp_path / "invoice.csv", model, from_model=model)
    assert SUBJECTS["invoice"][1] in load_model(model).memory.sentences
    assert read_config(model).recipe.reply.blocked == ("billing",)


def test_a_network_learns_the_new_subject_and_keeps_the_old(model, tmp_path):
    new = write_log(tmp_path / "new.jsonl", week("invoice", 120))
    summary = train(new, tmp_path / "next", from_model=model, quiet=True)
    assert summary.steps < read_config(model).summary.steps / 4
    assert first_reply(tmp_path / "next", "Could you resend the old invoice") == SUBJECTS["invoice"][1]
    old_log = helpdesk_log(100, seed=9)
    assert surprise(tmp_path / "next", week("invoice")) < 0.4 * surprise(model, week("invoice"))
    assert surprise(tmp_path / "next", old_log) < 1.8 * surprise(model, old_log)  # over 3 times without averaging
    assert np.array_equal(*(load_model(each).weight("kinds.prior.intents") for each in (model, tmp_path / "next")))


@pytest.mark.parametrize("recipe", ["pretrained", "chat", "cvae-cl", "chvt", "v5-tiny", "v5-chvt", "v5-instant"])
def test_every_kind_of_model_goes_on_from_its_weights(trained, tmp_path, recipe):
    earlier = STORED / recipe if recipe.startswith("v5") else trained(recipe)
    new, before = write_log(tmp_path / "new.jsonl", helpdesk_log(30, seed=5)), snapshot(earlier)
    train(new, tmp_path / "next", from_model=earlier, settings={"training.steps": 2}, quiet=True)
    old, carried = load_model(earlier), load_model(tmp_path / "next")
    assert snapshot(earlier) == before and carried.config.recipe == old.config.recipe
    assert carried.tokenizer.vocabulary == old.tokenizer.vocabulary
    assert Responder(carried).suggest("Where is my lamp?", always=True)
    if old.config.recipe.has_network:
        assert 0 < max(np.abs(carried.weight(name) - old.weight(name)).max() for name in old.weight.names) < 0.05


def test_an_interrupted_run_in_place_loses_nothing_and_resumes(trained, tmp_path, monkeypatch, capsys):
    def stop_at_the_third(self, losses, is_finite, step, progress):
        if step == 3:
            raise KeyboardInterrupt
        update(self, losses, is_finite, step, progress)

    folder, new = shutil.copytree(trained(), tmp_path / "model"), write_log(tmp_path / "new.jsonl", week("invoice"))
    before, update = snapshot(folder), Stepper.update
    settings = {"training.checkpoint_seconds": 0}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "update", stop_at_the_third)
        train_toy(new, folder, from_model=folder, settings=settings)
    assert before.items() <= snapshot(folder).items()
    serving = load_model(folder)
    train_toy(new, folder, from_model=folder, settings=settings, quiet=False)
    assert "Resuming at step 3" in capsys.readouterr().err and snapshot(folder).keys() <= before.keys()
    train_toy(new, tmp_path / "unbroken", from_model=trained(), settings=settings)
    assert same_weights(folder, tmp_path / "unbroken")
    name = "kinds.recogniser.weight"
    assert np.array_equal(serving.weight(name), load_model(trained()).weight(name))


def test_the_folder_holds_a_whole_model_at_every_step_of_a_swap(first, tmp_path, monkeypatch):
    def look_first(source, target):
        seen.append(load_model(first).config.summary.conversations)
        shutil.copytree(first, tmp_path / f"crash-{len(seen)}")
        return move(source, target)

    seen, move, before = [], Path.replace, read_config(first).summary.conversations
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", look_first)
        after = instant(week("invoice"), first, from_model=first).conversations
    assert seen == sorted(seen) and set(seen) == {before, after}
    for crashed in tmp_path.glob("crash-*/"):
        assert instant(week("invoice"), crashed, from_model=crashed).conversations == after
        assert {path.relative_to(crashed) for path in snapshot(crashed)} == {
            p.relative_to(first) for p in snapshot(first)
        }


def test_a_model_that_is_replaced_while_it_is_read_is_read_again(first, monkeypatch):
    def replace_meanwhile(*_):
        monkeypatch.undo()
        instant(week("invoice"), first, from_model=first)

    monkeypatch.setattr("rejoinder.store.folder.check_files", replace_meanwhile)
    assert load_model(first).config == read_config(first)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "large"], "a bundled model"),
        (["--from", "nowhere"], "no such model folder"),
        (["--from", STORED / "v4-tiny"], "old and the new logs together"),
        (["--from", STORED / "v5-tiny", "--recipe", "instant"], "its own recipe, tiny"),
        (["--from", STORED / "v5-tiny", "--set", "latent.codes=9"], "latent.codes cannot change"),
        (["--from", STORED / "v5-tiny", "--set", "privacy.scrub=false"], "privacy.scrub cannot change"),
        (["--from", STORED / "v5-tiny", "--forget", "7"], "Give all the logs"),
    ],
)
def test_what_cannot_be_carried_on_is_refused(command, log, tmp_path, options, cause):
    done = command("train", log, "--out", tmp_path / "next", *options)
    assert done.status == 1 and cause in " ".join(done.err.split()) and not (tmp_path / "next").exists()
