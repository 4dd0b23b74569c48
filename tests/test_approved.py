"""A helpdesk's macros as approved replies."""

from pathlib import Path

import pytest

from rejoinder import Responder

MACROS = (Path(__file__).parent / "cases" / "safety" / "macros.txt").read_text(encoding="utf-8").splitlines()
QUESTIONS = {
    "I forgot my password.": "reset your password",
    "My printer will not connect.": "restart the printer",
    "Can I have an invoice?": "copy of your invoice",
    "I want to cancel.": "subscription is cancelled",
    "Is there an outage?": "about the outage",
}


@pytest.mark.parametrize("others", [0, 100])
def test_the_macro_whose_words_fit_leads_however_long_the_list(model, others):
    responder = Responder.load(model, approved=[*(f"Noted as case {n}." for n in range(others)), *MACROS])
    for answer, words in zip(responder.suggest_many(list(QUESTIONS), always=True), QUESTIONS.values(), strict=True):
        assert words in answer[0].text


@pytest.mark.parametrize("scrubs", [True, False])
def test_a_variable_is_a_blank_and_only_the_customers_first_name_is_filled_in(model, scrubs):
    macro = "Hi {{ticket.requester.first_name}}, see {{ ticket.url }} on {{ticket.id}}: {{dc.x}}. {{agent.firstName}}"
    responder = Responder.load(model if scrubs else None, approved=[macro])
    found = [answer[0].text for answer in responder.suggest_many(["Help.", "My name is Orla Venn."], always=True)]
    assert found == [f"Hi {name}, see [link] on [number]: [word]. [name]" for name in ("[name]", "Orla")]
