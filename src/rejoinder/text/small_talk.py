"""What customers say at any desk without asking for anything: greetings, thanks, and bare details."""

import re

from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import words

# Model-written examples, for comparing by meaning.
SMALL_TALK = (
    "Hello", "Hi, how are you?", "Good afternoon", "Thanks a lot", "Goodbye, have a good day", "Yes", "No", "Okay",
    "Please wait a minute", "Is anyone there?", "Could you help me, please?", "I have a question",
    "There is a problem", "I want to speak to a person", "My name is", "Here is my order number",
    "This is my e-mail address", "That works now", "I understand", "Any news?",
)  # fmt: skip

_SMALL_WORDS = frozenset(
    """a afternoon again ahead all alright am and any anyone are awesome best brilliant bye can cheers cool correct
    could day dear done evening excellent fine for go good goodbye got great greetings have hello help hey hi i i'm is
    it it's just kind later lot lovely madam many me minute moment morning much need nice night no nope now oh ok okay
    one or perfect please question really regards right sec second see sir so sorry still sure team thank thanks that
    that's the there thx to today too understood very wait weekend well wonderful worked works yeah yep yes you you're
    your""".split()
)
_IN_SMALL_QUESTIONS = frozenset(
    "a anyone are ask can could hello help hey hi how i me ok okay please question right still there you".split()
)
_LABELS = frozenset(
    "account address booking e email here here's id mail my name nr number order phone ref reference".split()
)
_VALUE = re.compile(rf"{PLACEHOLDER.pattern}|(?<!\S)(?=[^\s@]*@|(?:[^\s\d]*\d){{3}})[!-~]+")  # with @ or 3 digits
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_CODE = re.compile(r"[!-~]{60,}")  # a link or a key
_MAX_CHARACTERS = 2000


def substance(message: str) -> str:
    """The beginning of a message without its small talk. It is empty if the message has nothing else."""
    return " ".join(substantive_sentences(message))


def substantive_sentences(message: str) -> list[str]:
    """The sentences at the beginning of a message that are not small talk."""
    sentences = _SENTENCE_END.split(_CODE.sub("", message[:_MAX_CHARACTERS]))
    return [sentence for sentence in sentences if not _is_small_talk(sentence)]


def _is_small_talk(sentence: str) -> bool:
    rest, value_count = _VALUE.subn(" ", sentence)
    small_words = _IN_SMALL_QUESTIONS if "?" in sentence else _SMALL_WORDS
    other_words = {word for word in words(rest) if word[0].isalpha()} - small_words
    if value_count:  # as in "My order number is 12345"
        return other_words <= _LABELS
    return not other_words
