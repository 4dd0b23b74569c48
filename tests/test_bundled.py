"""The models that come with Rejoinder: what they hold, and when a team's log gets their recipe."""

import huggingface_hub
import pytest
from toys import messages, train_toy, write_log

import rejoinder
from rejoinder.dialogues.reply_sets import UNSENDABLE
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.bundled import BUNDLED, DATA_FILES, DOWNLOADS, bundled_reply_sets
from rejoinder.store.config import read_config
from rejoinder.store.run_record import read_run_record, write_run_record
from rejoinder.training import preparation
from rejoinder.training.identity import run_identity
from rejoinder.training.open_chat import is_open_chat


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_bundle_is_small_and_is_what_its_recipe_makes(name):
    assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) <= 15e6
    assert read_config(BUNDLED / name).recipe == load_recipe(BUNDLED / name / "chat.toml")


def test_the_data_is_marked_as_a_models_and_holds_both_verdicts():
    written, *judged = ((BUNDLED / "data" / name).read_text(encoding="utf-8").splitlines()[0] for name in DATA_FILES)
    assert "Model-written" in written and all("model-labelled" in line for line in judged)
    assert {reply.verdict for reply_set in bundled_reply_sets() for reply in reply_set.replies} >= {
        None,
        UNSENDABLE,
        "A",
        "B",
    }


@pytest.mark.parametrize("arguments", [["reply", "Hi"], ["chat", "--model=large"], ["serve", "--port=0"]])
def test_offline_the_message_points_to_what_works_offline(command, monkeypatch, tmp_path, arguments):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    done = command(*arguments)
    assert done.status == 1 and "--recipe instant" in done.err


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    openers = [reply_set for reply_set in bundled_reply_sets(DATA_FILES[:1]) if len(reply_set.turns) == 1][::10]
    log = [messages(reply_set.turns[0].text, reply_set.replies[0].text) for reply_set in openers]
    return write_log(tmp_path_factory.mktemp("chats") / "log.jsonl", log)


def test_open_chat_is_told_from_a_support_log_and_from_another_language(chats, log, tmp_path):
    german = [messages(f"Kommst du um {hour} Uhr?", f"Nein, leider erst um {hour + 1}.") for hour in range(20)]
    for data, expected in ((chats, True), (log, False), (write_log(tmp_path / "german", german), False)):
        assert is_open_chat(load_corpus([data], [], [], seed=0)) == expected


def test_open_chat_gets_acts_unless_another_network_was_chosen_or_begun(chats, log, tmp_path, monkeypatch):
    def stop(_corpus, recipe, _version):
        raise InterruptedError(recipe.name)

    def recipe_for(data, **options):
        with pytest.raises(InterruptedError) as stopped:
            rejoinder.train(data, tmp_path, quiet=True, **options)
        return str(stopped.value)

    with monkeypatch.context() as patch:
        patch.setattr(preparation, "as_learned", stop)
        assert (recipe_for(chats, minutes=3), recipe_for(log)) == ("chat", "pretrained")
        assert recipe_for(chats, base="someone/model") == recipe_for(chats, recipe="pretrained") == "pretrained"
    train_toy(chats, tmp_path)
    record = read_run_record(tmp_path)
    begun = run_identity(load_recipe("pretrained"), record.corpus_digest, record.seed)
    write_run_record(tmp_path, record.model_copy(update={"identity": begun}))
    monkeypatch.setattr(preparation, "as_learned", stop)
    assert recipe_for(chats) == "pretrained"
