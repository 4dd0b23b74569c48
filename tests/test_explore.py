"""Reading and choosing latents from Python, on a random network of every recipe."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from rich.cells import cell_len
from test_manual import ROOT, blocks, commands
from toys import NETWORKS, batch_of, random_model

from rejoinder import Latents, RejoinderError
from rejoinder.dialogues.dialogue import USER, Turn
from rejoinder.exploration.rows import ChosenLatents
from rejoinder.recipes.loading import load_recipe
from rejoinder.suggest.candidates import generation_config
from rejoinder.suggest.decoding import DecodeSpec, decode

CONTEXTS = [["where is it"], ["hi", "hello there", "it broke"], ["thanks a lot"]]
REPLIES = ["soon", "so sorry", "bye"]
RECIPES = {name: load_recipe(name) for name in NETWORKS}
WITH_LATENTS = [
    name for name, recipe in RECIPES.items() if recipe.has_acts or recipe.latent.codes or recipe.latent.gaussian
]
every_latent_model = pytest.mark.parametrize("recipe", [*WITH_LATENTS, "tiny+z"])


def first_pair(model):
    return model.context([Turn(USER, CONTEXTS[0][0])]), model.tokenizer.encode(REPLIES[0])


@every_latent_model
@torch.no_grad()
def test_a_posteriors_code_and_z_give_the_reply_the_likelihood_that_training_gives_it(recipe):
    model = random_model(recipe)
    latents = Latents(model)
    (context, reply) = first_pair(model)
    posterior = latents.posterior(CONTEXTS[0], REPLIES[0])
    evidence = model.system.evidence(batch_of([(context, reply)]), torch.zeros(1, latents.z_size))
    log_likelihood = (evidence.log_likelihood if evidence.reconstruction is None else evidence.reconstruction)[0]
    code = posterior.code if latents.code_count else 0
    z = posterior.centre if latents.z_size else np.zeros(0, np.float32)
    rules = generation_config(model, model.config.recipe.reply)
    (hypothesis,) = decode(ChosenLatents(model.system, [context]), [DecodeSpec(0, z, code, forced=reply)], rules)
    assert hypothesis.log_prob == pytest.approx(log_likelihood[code].item(), abs=1e-2)
    if latents.has_density:
        assert posterior.kl(latents.prior(CONTEXTS[0])) == pytest.approx(evidence.kl.item(), rel=1e-3)
    if latents.code_count:
        joint = latents.prior(CONTEXTS[0]).codes * log_likelihood.double().exp().numpy()
        np.testing.assert_allclose(posterior.codes, joint / joint.sum(), atol=1e-4)


@every_latent_model
def test_many_at_once_equal_one_at_a_time(recipe, monkeypatch):
    monkeypatch.setattr("rejoinder.exploration.explorer._BATCH_SIZE", 2)
    latents = Latents(random_model(recipe))
    together = latents.prior_many(CONTEXTS) + latents.posterior_many(CONTEXTS, REPLIES)
    alone = [*map(latents.prior, CONTEXTS), *map(latents.posterior, CONTEXTS, REPLIES)]
    for ours, theirs in zip(together, alone, strict=True):
        if latents.code_count:
            np.testing.assert_allclose(ours.codes, theirs.codes, atol=1e-4)
        if latents.z_size:
            np.testing.assert_allclose(ours.sample(2), theirs.sample(2), atol=1e-3)
    codes = [each.code if latents.code_count else None for each in together[3:]]
    z = [each.sample()[0] if latents.z_size else None for each in together[3:]]
    texts = latents.decode_many(CONTEXTS, codes if latents.code_count else None, z if latents.z_size else None)
    assert any(texts) and texts == list(map(latents.decode, CONTEXTS, codes, z))
    assert latents.prior_many([]) == latents.posterior_many([], []) == latents.decode_many([]) == []


@every_latent_model
def test_the_grid_and_the_path_are_what_decoding_gives(recipe):
    latents = Latents(random_model(recipe))
    context = CONTEXTS[1]
    prior = latents.prior(context)
    grid = latents.grid(context, codes=2, draws=2, seed=3)
    assert [len(row.replies) for row in grid] == [2 if latents.z_size else 1] * (2 if latents.code_count else 1)
    last_z = prior.sample(2, seed=3)[1] if latents.z_size else None
    assert grid[-1].replies[-1] == latents.decode(context, grid[-1].code, last_z)
    path = latents.interpolate(context, *REPLIES[:2], steps=3)
    assert [step.share for step in path] == [0, 0.5, 1]
    assert path[1].text == latents.decode(context, path[1].code, path[1].z)
    start, end = (latents.posterior(context, reply) for reply in REPLIES[:2])
    if latents.code_count:
        assert [row.probability for row in grid] == sorted(prior.codes, reverse=True)[:2]
        assert (path[0].code, path[2].code) == (start.code, end.code)
    if latents.z_size:
        expected = [start.centre, (start.centre + end.centre) / 2, end.centre]
        np.testing.assert_allclose([step.z for step in path], expected, atol=1e-5)


def test_draws_have_the_stated_mean_and_std_and_the_latents_decide_the_reply():
    latents = Latents(random_model("tiny+z"))
    prior = latents.prior(CONTEXTS[0])
    draws = prior.sample(20_000)
    np.testing.assert_allclose((draws.mean(0) - prior.mean) / prior.std, 0, atol=0.03)
    np.testing.assert_allclose(draws.std(0), prior.std, rtol=0.03)
    assert not np.allclose(prior.sample(1, seed=-1), draws[:1])
    usual = latents.decode(CONTEXTS[0])
    assert usual == latents.decode(CONTEXTS[0], prior.code, prior.mean)
    assert usual != latents.decode(CONTEXTS[0], code=int(prior.codes.argmin()))
    assert usual != latents.decode(CONTEXTS[0], z=prior.mean + 10)


def test_acts_can_be_chosen_by_name():
    latents = Latents(random_model("chat"))
    assert latents.decode("tea?", "Decline") == latents.decode("tea?", latents.acts.index("decline"))
    assert latents.decode("tea?", "decline") != latents.decode("tea?", "thank")


def test_text_is_cleaned_and_scrubbed_as_in_training():
    model = random_model("tiny+z")
    recipe = model.config.recipe
    scrubbing = recipe.model_copy(update={"privacy": recipe.privacy.model_copy(update={"scrub": True})})
    scrubbed = replace(model, config=model.config.model_copy(update={"recipe": scrubbing}))
    vars(scrubbed)["system"] = model.system
    pairs = ["to ann@example.com", "<p>to  bob@example.org</p>"], ["ann@example.com", "<b>bob@example.org</b>"]
    first, second = Latents(scrubbed).posterior_many(*pairs)
    np.testing.assert_allclose(first.mean, second.mean, atol=1e-5)
    first, second = Latents(model).posterior_many(*pairs)
    assert not np.allclose(first.mean, second.mean, atol=1e-3)


@pytest.mark.parametrize(
    ("recipe", "call", "message"),
    [
        ("transformer", lambda latents: None, "has no latent"),
        ("tiny", lambda latents: latents.prior("hi").mean, "has no z"),
        ("tiny", lambda latents: latents.prior("hi").sample(), "has no z"),
        ("tiny", lambda latents: latents.decode("hi", z=[0.0]), "has no z"),
        ("cvae", lambda latents: latents.prior("hi").codes, "has no codes"),
        ("cvae", lambda latents: latents.decode("hi", 0), "has no codes"),
        ("ivae", lambda latents: latents.prior("hi").std, "no density"),
        ("ivae", lambda latents: latents.prior("hi").kl(latents.prior("ho")), "no density"),
        ("svt", lambda latents: latents.posterior("hi", "ho").mean, "a z for each token"),
        ("chvt", lambda latents: latents.decode("hi", 8), "from 0 to 7"),
        ("chvt", lambda latents: latents.decode("hi", -1), "from 0 to 7"),
        ("chvt", lambda latents: latents.decode("hi", "decline"), "from 0 to 7"),
        ("chat", lambda latents: latents.decode("hi", "sing"), "no act"),
        ("chvt", lambda latents: latents.decode("hi", z=np.zeros(31)), "32 finite numbers"),
        ("chvt", lambda latents: latents.decode("hi", z=np.full(32, np.nan)), "32 finite numbers"),
        ("chvt", lambda latents: latents.decode_many(["a", "b"], [1]), "each of the 2"),
        ("chvt", lambda latents: latents.posterior_many(["a", "b"], "no"), "each of the 2"),
        ("chvt", lambda latents: latents.posterior("hi", " \n"), "words of its own"),
        ("chvt", lambda latents: latents.posterior("hi", None), "words of its own"),
        ("chvt", lambda latents: latents.prior_many("hi"), "list of conversations"),
        ("chvt", lambda latents: latents.prior_many(["hi", [" "]]), "Conversation 2 has no message"),
        ("chvt", lambda latents: latents.interpolate("hi", "a", "b", steps=1), "from 2"),
        ("chvt", lambda latents: latents.grid("hi", draws=0), "from 1"),
        ("chvt", lambda latents: latents.prior("hi").kl(Latents(random_model("gvt")).prior("hi")), "same loaded"),
    ],
)
def test_what_a_model_lacks_and_bad_input_get_a_message(recipe, call, message):
    with pytest.raises(RejoinderError, match=message):
        call(Latents(random_model(recipe)))


@pytest.fixture
def explore(command, monkeypatch):
    """Runs the command in a terminal of 80 columns, with a recipe's name in place of a folder."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("rejoinder.exploration.explorer.find_model", lambda name: random_model(str(name)))
    return lambda recipe, *options: command("explore", *CONTEXTS[1], "--model", recipe, *options)


@pytest.mark.parametrize(("recipe", "rows", "columns"), [("chvt", 8, 5), ("chat", 8, 1), ("ivae", 1, 5), ("svt", 1, 5)])
def test_the_command_shows_a_grid_a_posterior_and_a_path(explore, recipe, rows, columns):
    options = "--draws=5", "--reply", REPLIES[0], "--to", REPLIES[1], "--steps=3"
    shown = explore(recipe, *options).out
    result = json.loads(explore(recipe, *options, "--json").out)
    assert [len(row["replies"]) for row in result["grid"]] == [columns] * rows
    assert result["posterior"]["decoded"] == result["path"][0]["text"] and len(result["path"]) == 3
    assert max(map(cell_len, shown.splitlines())) <= 80 and shown.replace("\n", "").isprintable()
    assert ("z 5" in shown) == (columns == 5) and "50%" in shown
    if rows > 1:
        assert all(f"{row['probability']:.1%}" in shown for row in result["grid"])
    if recipe == "chat":
        assert all(row["act"] in shown for row in result["grid"])
    else:
        last = result["grid"][-1]
        z = result["z"][-1]
        assert Latents(random_model(recipe)).decode(CONTEXTS[1], last["code"], z) == last["replies"][-1]


def test_the_commands_seed_fixes_the_draws(explore):
    first, again, other = (explore("gvt", "--json", "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other


def test_text_stays_text_in_the_terminal(explore, monkeypatch):
    monkeypatch.setattr(Latents, "_decode", lambda _, rows, *__: ["[red]:smile: \x1b[2J " + "好" * 90] * len(rows))
    shown = explore("chvt", "--codes=1", "--reply", "[/b] \x1b[2J").out
    assert "[red]:smile:" in shown and "[/b] \\x1b[2J" in shown and "\x1b" not in shown
    assert shown.count("好") == 4 * 90 and max(map(cell_len, shown.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["transformer"], "has no latent"), (["instant"], "has no latent"), (["chvt", "--to=a"], "--to goes with")],
)
def test_the_command_refuses_clearly(explore, arguments, message):
    done = explore(*arguments)
    assert done.status == 1 and message in done.err and not done.out


def test_the_page_on_latents_can_be_followed(trained, command, tmp_path, monkeypatch, capsys):
    page = ROOT / "docs/latents.md"
    (tmp_path / "chvt-model").symlink_to(trained("chvt"))
    monkeypatch.chdir(tmp_path)
    calls = [arguments for arguments, _ in commands(page) if arguments[0] == "explore"]
    assert calls and all("12.5%" in command(*arguments).out for arguments in calls)
    (program,) = blocks(page, "python")
    exec(program, {})
    assert capsys.readouterr().out.count("\n") == 1 + 1 + 3 + 5 + 1
