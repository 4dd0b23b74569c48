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
    opening, *fields = _SPEAKER.split(_AFTERWORD.split(body, maxsplit=1)[0])
    turns = list(zip(fields[::3], fields[1::3], fields[2::3], strict=True))
    if not before and (opening.strip() or len(turns) < 2):
        return None
    return [{"role": role, "content": said} for tags, role, said in turns if "private note" not in tags.lower()]
