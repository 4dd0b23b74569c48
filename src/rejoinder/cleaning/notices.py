"""Text in a message's place that no person said to the other: an app's notices, reactions, notes and reasoning."""

import re
from collections.abc import Sequence

from rejoinder.cleaning.notes import is_note_tag, names_a_note
from rejoinder.dialogues.dialogue import MEDIA, NOTICE, PRIVATE

_MEDIUM = "media|image|photo|picture|video|audio|voice message|sticker|gif|file|document|attachment|contact card"
_MEDIA_LINE = (
    rf"<(?:{_MEDIUM})(?: omitted)?>|\[(?:{_MEDIUM})(?: omitted|: [^\]]*)?\]|(?:{_MEDIUM}) omitted|<attached: [^>]*>"
    r"|\[cid:[^\]]*\]|\[deleted\]|\[removed\]|\ufffc+"
    r"|(?:this message was deleted|you deleted this message|this message has been deleted"
    r"|diese nachricht wurde gelöscht"
    r"|du hast diese nachricht gelöscht|se eliminó este mensaje|eliminaste este mensaje|ce message a été supprimé"
    r"|vous avez supprimé ce message|questo messaggio è stato eliminato|hai eliminato questo messaggio|mensagem apagada"
    r"|esta mensagem foi apagada|dit bericht is verwijderd|u hebt dit bericht verwijderd|данное сообщение удалено"
    r"|вы удалили данное сообщение|missed (?:group )?(?:voice|video) call|verpasster (?:sprach|video)anruf"
    r"|(?:video)?llamada(?: de voz)? perdida|appel (?:vocal|vidéo) manqué|chamada de (?:voz|vídeo) perdida"
    r"|(?:video)?chiamata(?: vocale)? persa|gemiste (?:spraak|video)-?oproep)\.?"
)
_ATTACHED = re.compile(
    r"\.\w{2,4} \((?:file attached|datei angehängt|archivo adjunto|fichier joint|arquivo anexado|file allegato"
    r"|bestand bijgevoegd)\)$",
    re.I,
)
_MEDIA = re.compile(_MEDIA_LINE, re.I)
_REACTION = re.compile(
    r"(?:Loved|Liked|Disliked|Laughed at|Emphasi[sz]ed|Questioned|Reacted \S{1,12} to|Removed an? [\w ]{1,20} from"
    r"|Gefällt(?: mir)?:?|Le (?:gusta|gustó|encanta|encantó)|A (?:aimé|adoré)|Curtiu|Adorou) "
    r"""(?:[“"„«]\s?(?P<quoted>.*)[”"“»]|an? (?:image|photo|movie|attachment|audio message))""",
    re.DOTALL,
)
# These are told by their exact case and punctuation, and only as a whole message.
_NOTICE = re.compile(
    r"(?:Pinned a message|Joined the server|Started a thread|Changed the channel icon|Added a recipient"
    r"|Removed a recipient|Left the group|Started a call that lasted \d+ minutes?)\.|Changed the channel name: .*"
    r"|Liked a message|Reacted \S{1,12} to your message ?"
    r"|Requests? #\d+.{0,300} closed and merged into this request\..*"
    r"|This request was closed and merged into request #.*"
    r"|Conversation was (?:marked (?:as )?(?:resolved|open|pending)|reopened|resolved) by [^.?!]{1,60}"
    r"|\*\*\* [^*]{1,200} \*\*\*",
    re.DOTALL,
)
_CAME_OR_WENT = re.compile(
    r"(?!I |We )(?:[A-Z\d]\S* ){1,4}(?:has )?(?:joined|left) the (?:chat|conversation|channel)\.?"
)
_ANY_NOTICE = re.compile(rf"(?i:{_MEDIA_LINE})|{_NOTICE.pattern}|{_REACTION.pattern}")
_NOTE_LABEL = re.compile(r"^[ *#]{0,4}(?:[\[(]([\w -]{7,30})[\])]|([\w -]{10,30}?)\*{0,2}(?::| [-–] ))", re.M)
# One word is enough to mark a note where it opens the message. Zendesk's agents write "#note" in a mail.
_NOTE_OPENING = re.compile(
    r"(?i)#(?:note|private|internal)\s|\[(?:note|intern[eoa]?)\]|intern(?:al)?:|(?-i:INTERN(?:AL)?) [-–] "
)
_MACHINE_TAGS = "think|thinking|thought|reasoning|scratchpad|tool_call|tool_response|tool_result|function_calls?"
_MACHINE_PART = re.compile(rf"`[^`\n]*`|<({_MACHINE_TAGS})>.*?(</\1>|\Z)", re.I | re.DOTALL)
_CHANNEL_MARK = "<|channel|>final<|message|>"


def may_hold(line: str) -> bool:
    start = line[:36]
    if line[0] in "[(#" or ":" in start or " - " in start or " – " in start:  # a note's label
        return True
    if line[-1] == ")" or "ed the c" in line or "left the c" in line:
        return True
    return _ANY_NOTICE.fullmatch(line) is not None


def without_reasoning(text: str) -> str:
    """Remove a model's thoughts and tool calls, which logs keep in tags."""
    if "<" not in text:
        return text
    text = text.rpartition(_CHANNEL_MARK)[2].removesuffix("<|return|>")
    thoughts, closing_tag, answer = text.partition("</think>")
    # A chat template may have opened the tag, so that the log has only its end.
    if closing_tag and "<think>" not in thoughts and not thoughts.endswith((" ", "`")):
        text = answer

    def replacement(match: re.Match[str]) -> str:
        if match[1] is None:  # This is code in backticks.
            return match[0]
        is_closed = match[2] != ""
        # An open tag counts only at the very start. There the log was cut off, and elsewhere it is just mentioned.
        return "" if is_closed or not text[: match.start()].strip() else match[0]

    return _MACHINE_PART.sub(replacement, text)


def without_notices(text: str, earlier: Sequence[str]) -> tuple[str, str | None]:
    """What is left of the text, and the reason if something was removed. `earlier` are the messages before it."""
    whole = text.strip()
    if _NOTICE.fullmatch(whole) or _CAME_OR_WENT.fullmatch(whole) or _is_reaction(whole, earlier):
        return "", NOTICE
    if _NOTE_OPENING.match(whole):
        return "", PRIVATE
    reason = None
    for label in _NOTE_LABEL.finditer(text):
        in_brackets, before_colon = label.groups()
        is_a_note = is_note_tag(in_brackets) if in_brackets else names_a_note(before_colon)
        if is_a_note:
            text = text[: label.start()]
            reason = PRIVATE
            break
    lines = text.split("\n")
    kept = [line for line in lines if not _MEDIA.fullmatch(line.strip()) and not _ATTACHED.search(line.strip())]
    if reason is None and len(kept) < len(lines):
        reason = MEDIA
    return "\n".join(kept), reason


def _is_reaction(text: str, earlier: Sequence[str]) -> bool:
    """A phone sends a reaction as words that quote a message. `Loved "Dune"` quotes a title instead."""
    reaction = _REACTION.fullmatch(text)
    if not reaction:
        return False
    quoted = (reaction["quoted"] or "").strip()
    is_a_title = quoted.istitle() and quoted[-1].isalnum() and '"' in text
    return not is_a_title or quoted in earlier
