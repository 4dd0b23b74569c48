"""A table with a whole conversation in each row: a context and its reply, or a transcript."""

from collections.abc import Iterator

from rejoinder.cleaning.pasted import TRANSCRIPT
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, Turn, alternating_speakers
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.columns import PAIRS
from rejoinder.readers.tables.rows import Rows, named_people, tidy_name

_TURN_SEPARATOR = " [SEP] "


def read_conversation_rows(rows: Rows, intake: Intake) -> Iterator[Dialogue]:
    get_texts = rows.getter("instruction", "context", "reply", "transcript")
    get_details = rows.getter("conversation", "subject", "customer", "agent")
    for line, cells in rows:
        if reason := rows.marks.why_dropped(line, cells, rows.marks.hints(cells)):
            intake.dropped[reason] += 1
            continue
        instruction, context, reply, transcript = map(str.strip, get_texts(cells))
        context = f"{instruction}\n{context}".strip()
        if transcript:
            turns = [Turn(TRANSCRIPT, transcript)]
        elif context and reply:
            turns = _exchange(context, reply)
        else:
            lacking = "a context or a reply" if rows.columns.layout == PAIRS else "a transcript"
            intake.dropped[f"row without {lacking}"] += 1
            continue
        ticket, subject, customer, agent = get_details(cells)
        yield Dialogue(
            tuple(turns),
            people=named_people([(customer, agent)]),
            thread=tidy_name(ticket),
            customer_ids=tuple(dict.fromkeys(rows.identities.customer(cells) + rows.identities.writer(cells))),
            subject=tidy_name(subject),
        )


def _exchange(context: str, reply: str) -> list[Turn]:
    texts = context.split(_TURN_SEPARATOR)
    speakers = alternating_speakers(len(texts))
    turns = [Turn(speaker, text, learn=False) for speaker, text in zip(speakers, texts, strict=True)]
    return [*turns, Turn(ASSISTANT, reply)]
