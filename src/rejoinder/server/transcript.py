"""Unpacking a whole conversation that a helpdesk has sent as one message, as Chatwoot does."""

import re

_HEADING = re.compile(r"(?m)^Message History:[ \t\r]*$")
_AFTERWORD = re.compile(r"(?m)^(?:Contact Details|Conversation Attributes):")
_SPEAKER = re.compile(
    r"(?im)^((?:\[[^\]\n]{1,60}\] ){0,2})(user|customer|visitor|(?:support )?agent|assistant|bot):(?: |$)"
)


def unpack(text: str) -> list[dict[str, str]] | None:
    """None if it is no transcript. Private notes are left out."""
    *before, body = _HEADING.split(text, maxsplit=1)
    opening, *fields = _SPEAKER.split(body)
    if not fields or (not before and (opening.strip() or len(fields) == 3)):
        return None
    fields[-1] = _AFTERWORD.split(fields[-1], maxsplit=1)[0]
    turns = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return [{"role": role, "content": said} for tags, role, said in turns if "private note" not in tags.lower()]
