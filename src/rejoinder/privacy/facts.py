"""Finding sentences about one person. They can be made of common words alone, so rarity does not reveal them."""

from collections import Counter
from collections.abc import Sequence

import regex

from rejoinder.dialogues.customers import FOR_A_PERSONAL_FACT, FOR_A_WORD, Customers, common
from rejoinder.dialogues.dialogue import Dialogue, Turn
from rejoinder.privacy.rules import Rule, Rules, Span, any_of, whole_text
from rejoinder.privacy.scrubbing import KeepList, with_references
from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import PERSONAL

# Words for the special kinds of personal data. Stems and endings serve several languages at once.
_STEMS = (
    r"diabet|diabèt|diabét|insul[ií]n|asthma|asthme|asmat|epilep|épilep|epiless|dement|demenz|démence|demenc|alzheimer"
    r"|parkinson|autis[mt]|schizo|esquizo|bipol|depress(?:ion|ie|ão|iv)|dépress|depresi|anorexi"
    r"|bulimi|psychiatr|psiqui|psichiatr"
    r"|psychother|chemoth|chimioth|quimiot|chemiot|dialys|diális|dialis|hypertens|hipertens|ipertens|pregnan|schwanger"
    r"|zwanger|embaraz|grávid|gravid|miscarr|fehlgeburt|miskraam|abortion|abtreib|avortement"
    r"|infertil|transplant|tumou?r"
    r"|migrain|migrän|coeliac|celiac|zöliak|dyslex|disabilit|behinder|discapacid|disabilità"
    r"|handicap[ép]|wheelchair|rollstuhl"
    r"|rolstoel|alcoholi[cs]|alkoholi[ks]|alcooli|antidepress|suicid|suizid|homosex|homoseks"
    r"|omosess|lesbi|bisex|transgend"
    r"|muslim|musulm|muçulm|moslim|catholi|katholi|católic|cattolic|jewish|jüdisch|bankrupt|privatinsolv|divorc|divorz"
    r"|divórc|geschieden|scheidung|echtscheid|unemploy|arbeitslos|chômage|desemple|desempreg|disoccup|werkloos|refugee"
    r"|flüchtling|asylum|gefängnis|gevangenis|herzinfarkt|schlaganfall|hartaanval|infarct|infarto|cardiac|pacemaker"
)
_ENDINGS = (
    r"itis|osis|a?emia|ämie|ectomy|ektomie|ectomie|[ciaop]noma|coma|phoma|opathy|algia|plegi[ac]|krebs|kanker"
    r"|olol|[aio]pril|statin|mycin|cillin|azepam|zolam|oxetin|formin|sartan|prazol|dipin|triptan"
    r"|alopram|traline|thyroxin"
    r"|codon|[iu]mab|apine|glutid"
)
_WHOLE_WORDS = (
    r"cancer|cáncer|câncer|cancro|krebs|kanker|hiv|vih|sida|adhd|adhs|ptsd|ocd|copd|ivf|asma|lupus"
    r"|crohn|herpes|syphilis"
    r"|chlamydia|eczema|psoriasis|arthrose|sertralin|warfarin|methadone|morphine|lithium|viagra"
    r"|prozac|xanax|ritalin|chemo"
    r"|hospice|rehab|deaf|gehörlos|enceinte|incinta|gay|schwul|prison|jail|cárcel|carcere|prisão|probation|bailiffs?"
)
_SENSITIVE = Rules(
    Rule(
        PERSONAL,
        r"(?i)\b(?!academia|diagnosis|prognosis)"
        rf"(?:(?:{_STEMS})\p{{L}}*|\p{{L}}{{3,30}}(?:{_ENDINGS})[aeo]?|{_WHOLE_WORDS})\b",
        hint=rf"(?i){_STEMS}|(?:{_ENDINGS})[aeo]?\b|\b(?:{_WHOLE_WORDS})\b",
    )
)
_YOU = r"(?i:you(?: are|['’]re| were| have been|['’]ve been| have|['’]ve| had)?|he|she)"
_STILL = r"(?: (?:still|also|now))?"
_KIN = (
    "wife|husband|ex|partner|son|daughter|mother|father|mum|mom|dad|brother|sister|girlfriend|boyfriend|ehefrau"
    "|ehemann|sohn|tochter|mutter|vater|mari|épouse|fils|fille|mère|père|esposa|esposo|marido|hijo|hija|madre|padre"
    "|moglie|marito|figlio|figlia|filho|filha|mãe|pai|zoon|dochter|moeder|vader"
)
_THEIRS = "you|your|he|she|his|her|sie|ihre|ihr|ihrer|ihren|vous|votre|su|sus|tu|suo|sua|seu|uw|u"
_TROUBLES = (
    "disease|disorder|syndrome|illness|infection|injury|allergy|allergies|anxiety|addiction|surgery|therapy|therapist"
    "|tablets for|pills|inhaler|antibiotics|covid|seizures|biopsy|cholesterol|religion|salary|debts|conviction"
    "|eviction|visa status|funeral|krankheit|erkrankung|tabletten|therapie|schulden|maladie|comprimés|dettes"
    "|enfermedad|pastillas|deudas|malattia|debiti|doença|dívidas|ziekte|medicijnen"
)
_STATES = (
    "live at|live with|live alone|work at|earn a|married|widowed|retired|blind|homeless|disabled since|evicted|ill"
)
# What a reply says of someone, in ordinary words.
_STATEMENTS = Rules(
    Rule(
        PERSONAL,
        "<cue>",
        "were born|was born|born on|diagnosed with|diagnosis of|diagnosis is|suffer from|suffers from|suffering from"
        "|allergic to|tested positive|heart attack|heart condition|heart disease|heart failure|kidney disease"
        "|blood pressure|mental health|panic attacks|eating disorder|a stroke|passed away|in hospital|in the hospital"
        "|in arrears|in debt|criminal record|convicted of|arrested for|your salary is|your income is|lost your job"
        "|your medication for|your treatment for|geboren|leiden an|leiden unter|allergisch|im krankenhaus|verstorben"
        "|êtes né|êtes née|souffrez de|allergique|décédé|décédée|nació el|naciste|padece|sufre de|alérgico|alérgica"
        "|falleció|nato il|nata il|soffre di|allergico|allergica|deceduto|nasceu|sofre de|faleceu|lijdt aan|overleden",
    ),
    Rule(
        PERSONAL,
        rf"\b{_YOU}{_STILL} <cue> (?:\p{{L}}{{1,30}} ){{1,2}}for (?:your|his|her)\b",
        "take|takes|taking|prescribed",
        hint=" for (?:your|his|her)",
    ),
    Rule(PERSONAL, rf"\b{_YOU} (?:\d\d?|\[\w{{1,12}}\]) years old", hint="(?i)years old"),
    Rule(
        PERSONAL,
        r"\b(?i:your|ihre?|votre|su|tu|suo|sua|seu|uw) (?:late |ex-)?<cue>",
        _KIN,
        hint=r"(?i:your|ihre?|votre|su|tu|suo|sua|seu|uw|late|ex)[ -]<cue>\b",
    ),
    Rule(PERSONAL, rf"{any_of(_THEIRS)}[^.!?\n,]{{0,40}}<cue>", _TROUBLES),
    Rule(PERSONAL, rf"\b{_YOU}{_STILL} <cue>", _STATES, hint="(?i:you|e|were|been|also|still|now) <cue>"),
    Rule(PERSONAL, r"(?i)\d ?mc?g\b", hint=r"(?i)\d ?mc?g"),
)
# A clause that tells the reader anything about themself. "You can" and "you will" tell nothing.
_KNOWING = "since|because|see|know|understand|hear|notice|noted|realise|realize|sorry|says|shows"
_NOT_A_FACT = any_of(
    "can|could|will|won|would|may|might|must|should|need|have to|just|only|simply|know|like|wish|want|too|ll|d"
)
_COURTESY = r"(?: are|['’]re) (?:\p{L}{2,9} )?(?:welcome|right|through to|all set)\b"
_ABOUT_THE_READER = Rules(
    Rule(
        PERSONAL,
        rf"(?:^(?i:as )?|, |<cue> (?:that )?)(?i:you)(?!{_COURTESY})[ '’](?!{_NOT_A_FACT})\p{{L}}",
        _KNOWING,
        hint=r"(?:(?:^|[\n.!?,] ?)(?i:as )?|<cue> (?:that )?)(?i:you)[ '’]",
    ),
    Rule(
        PERSONAL,
        "<cue>",
        "da sie|weil sie|dass sie|sie sind|sie haben|comme vous|puisque vous|vois que vous|vous êtes|vous avez"
        "|omdat u|dat u|aangezien u|u bent|u heeft"
        "|veo que|ya que|dado que|vedo che|dato che|visto che|vejo que|já que",
    ),
)
_HYPOTHETICAL = regex.compile(r"(?i)(?:if|should you|in case|wenn|falls|si|se|als|indien)\b|.*\?$")
_SENTENCE = regex.compile(r"(?=\S)(?:[^\n.!?。]++|(?<=\b(?:Mrs?|Ms|Dr|St|\d\d?))\.|[.!?]++(?=[^\s.!?]))*+[.!?。]*+")
_MIN_WORDS = 5  # a shorter sentence tells nothing of anyone
_MIN_CUSTOMERS = 10  # with fewer, it means little that only one of them was sent a sentence
_ROUTINE_COUNT = 10  # one customer is unlikely to have so many conversations without giving a clue


class FactFinder:
    """Finds what is about one person in a corpus's turns.

    A sensitive word or a statement about someone is kept only if several customers with ids share it, since
    conversations without an id could all be one person's. Any other sentence is personal if it is repeated to one
    customer and said to no other, or if it is about the reader and is repeated to what may be one customer.
    """

    def __init__(self, dialogues: Sequence[Dialogue], customers: Customers, keep: KeepList) -> None:
        self._keep = keep
        self._shared: dict[str, int] = {}
        if customers.are_people:
            self._shared = customers.common(self._suspect_keys_if_identified, FOR_A_PERSONAL_FACT)
        self._repeated = _perhaps_repeated_to_one(dialogues, customers)
        if customers.are_among_more or len(customers) >= _MIN_CUSTOMERS:
            self._repeated |= _repeated_to_one(dialogues, customers)

    def may_be_in(self, dialogue: Dialogue) -> bool:
        """A quick check that rules out most conversations."""
        if self._repeated and not self._repeated.isdisjoint(_reply_sentence_hashes(dialogue)):
            return True
        return _may_be_suspect(dialogue)

    def spans(self, turn: Turn) -> list[Span]:
        """The spans are whole sentences in a reply, which could be learned by heart, and single words elsewhere."""
        spans = [span for span in self._suspect_spans(turn) if _key(turn.text, span) not in self._shared]
        if turn.learn and self._repeated:
            spans += [span for span in _sentences(turn.text) if hash(_key(turn.text, span)) in self._repeated]
        return spans

    def _suspect_spans(self, turn: Turn) -> list[Span]:
        """What looks personal, however many customers share it."""
        text = turn.text
        words = self._sensitive_words(text)
        if turn.learn and (words or _STATEMENTS.spans(text)):
            return [span for span in _sentences(text) if self._is_personal(text[span.start : span.stop])]
        return words

    def _sensitive_words(self, text: str) -> list[Span]:
        return [span for span in _SENSITIVE.spans(text) if not self._keep.has(text[span.start : span.stop])]

    def _is_personal(self, sentence: str) -> bool:
        if self._sensitive_words(sentence):
            return True
        return bool(_STATEMENTS.spans(sentence)) and not _HYPOTHETICAL.match(sentence)

    def _suspect_keys_if_identified(self, dialogue: Dialogue) -> list[str]:
        if not dialogue.customer_ids or not _may_be_suspect(dialogue):
            return []
        return [_key(turn.text, span) for turn in dialogue.turns for span in self._suspect_spans(turn)]


def _may_be_suspect(dialogue: Dialogue) -> bool:
    text = whole_text(dialogue)
    return _SENSITIVE.may_match(text) or _STATEMENTS.may_match(text)


def _repeated_to_one(dialogues: Sequence[Dialogue], customers: Customers) -> set[int]:
    """The hashes of sentences that are in several of one customer's conversations, and in nobody else's."""
    repeated = set[int]()
    for group in customers.groups:
        if len(group) > 1:
            counts = Counter(sentence for index in group for sentence in _reply_sentence_hashes(dialogues[index]))
            repeated.update(sentence for sentence, count in counts.items() if count > 1)
    if not repeated:
        return repeated
    shared = customers.common(lambda dialogue: repeated & _reply_sentence_hashes(dialogue), FOR_A_WORD)
    return repeated - shared.keys()


def _perhaps_repeated_to_one(dialogues: Sequence[Dialogue], customers: Customers) -> set[int]:
    """The hashes of sentences about the reader that a few conversations have, unless ids show different readers."""

    def about_the_reader(dialogue: Dialogue) -> set[int]:
        return {sentence for reply in _replies(dialogue) for sentence in _hashes_about_the_reader(reply)}

    def about_an_identified_reader(dialogue: Dialogue) -> set[int]:
        return about_the_reader(dialogue) if dialogue.customer_ids else set()

    counts = common(map(about_the_reader, dialogues), FOR_A_WORD)
    repeated = {sentence for sentence, count in counts.items() if count < _ROUTINE_COUNT}
    if repeated and customers.are_people:
        repeated -= customers.common(about_an_identified_reader, FOR_A_WORD).keys()
    return repeated


def _replies(dialogue: Dialogue) -> list[str]:
    return [turn.text for turn in with_references(dialogue).turns if turn.learn]


def _reply_sentence_hashes(dialogue: Dialogue) -> set[int]:
    return {sentence for reply in _replies(dialogue) for sentence in _sentence_hashes(reply)}


@cached_by_text
def _sentence_hashes(text: str) -> list[int]:
    """The hashes of the sentences that are long enough to tell something."""
    keys = [_key(text, span) for span in _sentences(text)]
    return [hash(key) for key in keys if _is_long_enough(key)]


@cached_by_text
def _hashes_about_the_reader(text: str) -> list[int]:
    if not _ABOUT_THE_READER.may_match(text):
        return []
    keys = [_key(text, span) for span in _sentences(text) if not _HYPOTHETICAL.match(text[span.start : span.stop])]
    return [hash(key) for key in keys if _is_long_enough(key) and _ABOUT_THE_READER.spans(key)]


def _sentences(text: str) -> list[Span]:
    return [Span(match.start(), match.end(), PERSONAL) for match in _SENTENCE.finditer(text) if match[0]]


def _key(text: str, span: Span) -> str:
    """The form in which words and sentences are compared."""
    return text[span.start : span.stop].casefold().rstrip(".!? ")


def _is_long_enough(sentence: str) -> bool:
    return sentence.count(" ") + 1 >= _MIN_WORDS
