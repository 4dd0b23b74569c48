"""Finding private values by their shape or their label: secrets, contacts, dates of birth, addresses and numbers.

Every repetition in a pattern is bounded or anchored, so time stays linear. Labels are in English, German, French,
Spanish, Italian, Portuguese and Dutch.
"""

import ipaddress
import re
from collections.abc import Iterator

import regex

from rejoinder.privacy.addresses import ADDRESSES
from rejoinder.privacy.rules import DIGIT, Rule, Rules, Span, any_of, in_reading_order
from rejoinder.text.placeholders import CARD, DATE, EMAIL, KEY, LINK, NAME, NUMBER, PHONE

# What may stand between a label and its value, and around the value.
_IS = any_of("is|was|are|will be|is now|ist|war|lautet|est|c'est|était|es|era|è|é|luidt")
_BE = rf"(?: {_IS}|['’]s)"
_TOLD = rf"{_BE}?[ :=#]{{1,4}}"
_EDGE = r"(?<![A-Za-z\d])"
_ENDS = r"(?=[,.;!?)]{0,3}(?:\n|$)|[,.;!?] | (?i:and|but|if|so|or|und|aber|et|mais|y|pero|e|ma|mas|en|maar)\b)"

# Secrets: passwords, PINs, tokens and keys.
_PASSPHRASES = "passphrase|pass phrase|seed phrase|recovery phrase|phrase secrète"
_PASSWORDS = (
    f"{_PASSPHRASES}|password|passcode|passwd|pwd|pw|wifi code|api key|api-key|api_key|apikey|wifi key|network key"
    "|security answer|memorable word|maiden name|mot de passe|mdp|contraseña|contrasena|parola d'ordine|senha"
    "|mi clave|palavra-passe|palavra passe|hasło|lösenord|пароль"
)
_PASSWORD_COMPOUND = r"\b(?i:\p{L}{0,20}(?:passwort|kennwort|wachtwoord))\b"
_USERNAMES = (
    "username|user name|gamertag|handle|benutzername|nutzername|nom d'utilisateur|identifiant|pseudo|nombre de usuario"
    "|nome utente|nome de usuário|nome de utilizador|gebruikersnaam"
)
_SOCIAL_NETWORKS = "insta|instagram|twitter|discord|skype|telegram|snapchat|tiktok|paypal|venmo|login|benutzer|usuario"
# These words are said of a password, and so are not one.
_REMARKS = any_of(
    "a|an|the|my|your|our|this|that|it|not|no|now|too|so|very|still|also|just|only|here|there|below|above|what|which"
    "|in|on|at|to|for|and|or|but|wrong|incorrect|correct|right|fine|ok|okay|good|bad|valid|invalid|weak|strong|safe"
    "|secure|long|short|new|old|same|different|blank|empty|unknown|lost|gone|forgotten|stolen|taken|broken|hidden"
    "|used|well|shown"
    "|sent|set|reset|change|update|recovery|manager|field|box|link|page|screen|prompt|policy|hint|email|mail"
    "|code|form|button|login|entry|option|feature|protection|length|issue|problem|error|itself|you|from|twice|first"
    "|instead|rules|requirements|again|never|always|either|case|ready|necessary|optional|mandatory|temporary|private"
    "|confidential|visible|unique|important|click|enter|go|use|please|falsch|richtig|korrekt|ungültig|gültig"
    "|abgelaufen|gesperrt|weg|nicht|sicher|unsicher|vergessen|zurücksetzen|ändern|erforderlich|leer|faux|invalide"
    "|valide|bon|erroné|expiré|bloqué|perdu|oublié|refusé|requis|obligatoire|faible|incorrecta|incorrecto|correcta"
    "|correcto|errónea|inválida|válida|inválido|válido|segura|débil|obligatoria|errata|errato|sbagliata|sbagliato"
    "|corretta|corretto|scaduta|valida|bloccata|debole|sicura|obbligatoria|errada|incorreta|correta|fraca|obrigatória"
    "|fout|onjuist|juist|verkeerd|ongeldig|geldig|verlopen|goed|kwijt|vergeten|neu|alt|verschwunden|nouveau|nueva|nuova|nova|nieuw"
)
_WORD = rf"(?!{_REMARKS}|\p{{Ll}}{{3,30}}(?:ed|ing|less|[ai]ble)\b)\p{{L}}{{3,60}}+"
_NON_WORD = r"(?=\S{0,60}(?:\d|[_!@#$%&*+]\w|\p{Ll}\p{Lu}))(?!\d{1,2}(?:[-+]\d\d?)?\b(?!\S))[^\s\[]\S{2,200}(?<![.,])"
_WHICH = (
    r"(?: (?i:for|of|to|on|i|we|you|that|für|pour|de|du|del|della|para|per|di|da|do|voor|van)"
    rf"(?: [\p{{L}}-]{{1,20}}){{1,3}}?(?= ?:| {_IS}))?"
)


def _secret_after(label: str) -> str:
    """A pattern for a secret after its label. A plain word counts only where the sentence has no other use for it."""
    return (
        rf"{label}{_WHICH}(?:(?:{_TOLD}| (?i:to|now|[-–]) )(?P<value>{_NON_WORD})"
        rf"|{_TOLD}[\"'“„«] ?(?P<value>[^\n\"'“”»\[]{{3,60}})[\"'“”»]"
        rf"|(?<=(?i:set|changed|chose)(?: \p{{L}}{{2,12}}){{2,3}}) (?i:to|as) (?P<value>{_WORD}){_ENDS}"
        rf"|(?:{_BE}:? | ?[:=]\s?)(?P<value>{_WORD}(?:-\p{{L}}{{1,30}}+){{0,5}}(?:!(?=\n|$))?){_ENDS}"
        rf"| (?P<value>{_WORD})(?<!ly)"  # but not "password suddenly stopped"
        r"(?= (?i:does ?n[o'’]t|did ?n[o'’]t|is ?n[o'’]t|won['’]t|no longer|stopped|works|fails"
        r"|funktioniert|geht nicht|ne (?:marche|fonctionne)|n[oã][no]? fun[cz]iona|werkt)\b))"
    )


_PINS = (
    "pin|puk|tan|otp|cvv|cvc|cvv2|security code|door code|gate code|access code|verification code|geheimzahl"
    "|prüfziffer|prüfnummer|sicherheitscode|code de la porte|digicode|code secret|code confidentiel|cryptogramme"
    "|sms code|sms-code|code sms|par sms|por sms|per sms|via sms|by sms"
    "|código de seguridad|código de segurança|codice di sicurezza|pincode|beveiligingscode"
)
_TRYING = "try|tried|use|used|using|with|enter|entered|type|typed"
_SETTINGS = "password|passwd|pwd|secret|token|api_?key|_key|_pass"
_TOKEN = r"[A-Za-z0-9_+/=-]"
_SECRETS = [
    Rule(KEY, r"-----BEGIN [A-Z ]{1,40}-----[A-Za-z0-9+/=\s]{1,8000}(?:-----END [A-Z ]{1,40}-----)?", "begin"),
    Rule(
        KEY,
        rf"{_EDGE}(?:[sprx]k[-_]|gh[pousr]_|xox[a-z]-|AKIA|AIza|eyJ){_TOKEN}{{12,}}+(?:\.{_TOKEN}++){{0,2}}",
        hint=r"[sprx]k[-_]|gh._|xox.-|AKIA|AIza|eyJ",
    ),
    Rule(
        KEY,
        rf"(?<!{_TOKEN})(?={_TOKEN}{{0,200}}?\d[A-Za-z])(?={_TOKEN}{{0,200}}?[A-Za-z]\d){_TOKEN}{{20,}}+",
        hint=r"[A-Za-z]\d",
    ),
    Rule(KEY, _secret_after("<cue>"), _PASSWORDS),
    # A setting in a file, a command or a request, whatever its value looks like.
    Rule(
        KEY,
        rf"(?i:{_SETTINGS})(?:=|[\"']\s?[:=]|(?<=_\p{{L}}{{3,8}}) ?[:=]) ?[\"']?(?P<value>[^\s\"'&,;\[]{{3,200}})",
        hint=rf"(?i:{_SETTINGS})[\"' ]*[:=]",
    ),
    Rule(
        KEY,
        rf"Authorization: (?:Bearer|Basic|Token) (?P<value>{_TOKEN}{{8,}}+(?:\.{_TOKEN}++)*+)",
        hint="Authorization: ",
    ),
    Rule(KEY, rf"<cue>{_TOLD}(?P<value>(?!\d{{1,5}}\b){_NON_WORD})", "secret|token|clave|pass"),  # also everyday words
    Rule(KEY, rf"{any_of(_TRYING)}(?: the| my)? <cue> (?P<value>{_WORD})(?:{_ENDS}|(?= to\b))", _PASSWORDS),
    Rule(KEY, _secret_after(_PASSWORD_COMPOUND), hint="(?i)passwort|kennwort|wachtwoord"),
    Rule(
        KEY, rf"<cue>{_WHICH}(?: {_IS}:?|:) (?!not )(?P<value>\p{{L}}{{3,30}}(?: {_WORD}){{1,23}}){_ENDS}", _PASSPHRASES
    ),
    Rule(
        KEY,
        rf"<cue>(?:[ -](?i:number|code|nummer))?{_WHICH}{_TOLD}(?P<value>\d(?: ?\d){{2,7}}[A-Z]?)\b",
        _PINS,
        hint=DIGIT,
    ),
]

# Contacts: personal links, e-mail addresses, user names and initials.
_ALNUM = r"\p{Latin}\p{Cyrillic}\d"
_AT = "at|ät|arroba|arobase|chiocciola|apenstaartje"
_DOT = r" ?[\[(]?(?i:dot|punkt|point|punto|ponto|punt)[\])]? "
_PROVIDERS = "gmail|googlemail|hotmail|outlook|yahoo|icloud|aol|proton|protonmail|gmx|web|orange|libero|sapo|ziggo"
_DOMAIN = rf"[{_ALNUM}-]{{1,63}}(?:(?:\.|{_DOT})[{_ALNUM}-]{{1,63}}){{1,4}}"
_NO_MAILBOX = any_of("us|me|it|is|one|in|on|up|out|look|account|address|email|mail|mailbox|inbox|online|available")
_PROFILES = "facebook|instagram|linkedin|twitter|tiktok|paypal|me"
INITIALS = Rule(
    NAME,
    r"(?:(?<![\w^])\^ ?|(?<=^|\s)[-–—~*/] ?|(?<=[.!?,] |\n)(?=[A-Z]{2}$))"
    r"(?P<value>(?!(?:OK|TV|PC|UK|US|USA|EU|ID|IT|AM|PM|NO|HI|GO|PS|XD|TY|GG|FAQ|VAT"
    r"|PDF)\b)[A-Z]{2,3}|(?<=\^)[A-Z][a-z]{1,20})"
    r"(?=\n|$)",
    hint=r"(?m)[A-Z]{2}$|\^",
)
_CONTACTS = [
    Rule(
        LINK,
        r"(?i:\b(?:https?://|www\.))(?=\S{0,2000}?(?:[?@]\S|(?<!:\d{0,4})\d{4}"
        r"|[A-Za-z]\d[A-Za-z]))\S{1,2000}(?<![.,;:!?)])",
        "http|https|www",
    ),
    Rule(
        LINK,
        r"(?i:(?:https?://)?(?:www\.)?\b(?:<cue>\.com|(?:t|wa|paypal)\.me))/\S{2,200}(?<![.,;:!?)])",
        _PROFILES,
        hint="/",
    ),
    Rule(
        EMAIL,
        rf"(?<![{_ALNUM}_.+'%-])[{_ALNUM}_.+'%-]{{1,64}}"
        rf"(?:[@＠]| ?@ ?(?=\S{{2,63}}\.[a-z]{{2}})| ?[\[({{](?i:at|ät)[\])}}] ?)"
        rf"[{_ALNUM}-]{{1,63}}(?:(?:\.| ?[\[(](?i:dot|punkt)[\])] ?|{_DOT})[{_ALNUM}-]{{1,63}}){{1,8}}",
        hint=r"(?i)[@＠]|[\[({][aä]t",
    ),
    # An address that is spelled out. "Find us at example.com" is not one, so it needs some further sign.
    Rule(
        EMAIL,
        rf"(?<![\w.+-])(?!{_NO_MAILBOX} )(?:[\w+-]{{1,30}}(?:(?:\.|{_DOT})[\w+-]{{1,30}}){{1,3}}"
        rf"|\p{{L}}{{1,30}}[\d_]\w{{0,30}}|(?<=(?i:mail|address|adresse|correo|mailadres){_TOLD})\w{{2,30}}"
        rf"|\w{{2,30}}(?= \S{{2,12}} (?:{any_of(_PROVIDERS)}|[\w-]{{1,63}}{_DOT})))"
        rf" <cue> (?=\p{{L}}){_DOMAIN}",
        _AT,
        hint=r"<cue> [^ ]+(?:\.\w|[ \[(]+(?i:dot|p[uo]i?nk?to?)\b)",
    ),
    Rule(NAME, r"(?<![\w@.])@(?!(?:all|here|everyone|channel|home|work)\b)[A-Za-z_][\w.]{1,40}\w", hint="@"),
    Rule(NAME, rf"<cue>(?:{_BE}:? | ?[:=] ?)(?P<value>{_NON_WORD}|\w{{1,30}}\.\w{{1,30}}|{_WORD}{_ENDS})", _USERNAMES),
    Rule(
        NAME,
        rf"<cue>(?: (?i:id|name))?(?:{_BE}:? |: )(?P<value>\p{{L}}{{2,30}}[._#\d][\w.#]{{0,30}}\w)",
        _SOCIAL_NETWORKS,
    ),
    Rule(EMAIL, rf"(?<![\w.+-])[\w.+-]{{2,64}} ?@ ?{any_of(_PROVIDERS)}(?: ?\. ?(?:com|de|fr|es|it|nl)\b)?", hint="@"),
    INITIALS,
]

# Dates of birth, and the expiry dates of cards.
_MONTH = (
    r"(?i:(?:jan|jän|ene|gen|f[eé][bv]|m[aä]r|maa|mrt|a[pbv]r|ma[iyg]|mei|ju[nli]|giu|lug|aug|ago"
    r"|ao[uû]|se[pt]|o[ckut]t"
    r"|nov|d[eéi][cz])\p{L}{0,7})\.?"
)
_DAY = r"\b\d\d?(?:st|nd|rd|th|er|[.º°])?"
_OF = r"(?: (?:of|de|del))?"
_ANY_DATE = (
    rf"(?:\b\d{{1,4}} ?[-/. ] ?\d\d? ?[-/. ] ?\d{{2,4}}|{_DAY}{_OF}[ -]{_MONTH}(?:,?{_OF}[ -]\d{{2,4}})?"
    rf"|\b{_MONTH} (?:{_DAY},? )?\d{{1,4}}(?:st|nd|rd|th)?|\b\d\d?[/.]\d\d?|\b(?:19|20)\d\d|\b\d{{6}}(?:\d\d)?)\b"
)
_BIRTH = (
    "born|birth|birthday|birthdate|bday|dob|d.o.b|geboren|geb|geburtsdatum|geburtstag|né|née|naissance|anniversaire"
    "|nací|nacido|nacida|nació|nacimiento|cumpleaños|nato|nata|nascita|compleanno|nasci|nasceu|nascido|nascida"
    "|nascimento|aniversário|geboortedatum|verjaardag|родился|родилась|рождения"
)
_A_DATE = Rules(Rule(DATE, _ANY_DATE, hint=DIGIT))
_EXPIRY = (
    "exp|expiry|expires|expiration|expiring|valid thru|valid until|gültig bis|ablaufdatum|expire|caducidad|caduca"
    "|vencimiento|vence|scadenza|scade|validade|vervaldatum|geldig tot"
)
_MONTH_AND_YEAR = r"\b(?:0?[1-9]|1[0-2]) ?[/-] ?(?:20)?\d\d\b(?![/-]\d)"
_DATES = [
    Rule(
        DATE,
        rf"<cue>\.?[^\d\n.!?]{{1,30}}?(?P<value>{_ANY_DATE})|(?P<value>{_ANY_DATE})(?=[^\d\n.!?,]{{1,16}}<cue>)",
        _BIRTH,
        hint=DIGIT,
    ),
    Rule(
        DATE,
        rf"(?:\b\d\d?[-/.]\d\d?[-/.]|{_DAY}{_OF} {_MONTH},?{_OF} |\b{_MONTH} {_DAY},? )19\d\d\b|\b19\d\d-\d\d-\d\d\b",
        hint="19",
    ),
    Rule(CARD, rf"<cue>[^\d\n!?]{{1,12}}(?P<value>{_MONTH_AND_YEAR})", _EXPIRY, hint=DIGIT),
    Rule(
        CARD,
        rf"(?<=\d{{4}} ?\d{{4}} ?\d{{4}}[ ,;]{{1,2}}){_MONTH_AND_YEAR}(?:[ ,;]{{1,2}}\d{{3,4}}\b)?",
        hint=r"\d{4}[ ,;]+\d\d? ?[/-]",
    ),
]

# Numbers of accounts, orders, cars and people.
NUMBER_LABELS = (
    "account|acct|order|invoice|ticket|booking|reference|ref|policy|member|membership|customer|case|claim|tracking"
    "|bestellung|bestellnummer|auftrag|auftragsnummer|rechnung|rechnungsnummer|kundennummer|konto|kontonummer|commande"
    "|facture|compte|dossier|client|pedido|factura|cuenta|reserva|cliente|ordine|fattura|conto|encomenda|fatura|conta"
    "|bestelling|bestelnummer|ordernummer|factuur|factuurnummer|klantnummer|rekening"
)
_PLATES = (
    "reg|registration|plate|numberplate|kennzeichen|nummernschild|immatriculation|plaque|matrícula|matricula|placa"
    "|targa|kenteken"
)
_DATE_OR_TIME = r"(?i:\d\d?(?:h\d\d\b|(?:st|nd|rd|th|[ap]m|-[a-z]{3})-))"
_NUMBERS = [
    Rule(NUMBER, rf"<cue>{_TOLD}(?P<value>\d\d[ -]\d\d[ -]\d\d)\b", "sort code", hint=DIGIT),
    Rule(
        NUMBER,
        r"(?i:\b[A-Z]{2}\d{2})(?: ?(?:[A-Z\d]{4}|(?<=\d\d ?)[a-z]{4}(?= ?\d{4}))){2,7}(?: ?[A-Z\d]{1,3})?\b"  # an IBAN
        r"|\b[A-Z]{2}\d\d ?[A-Z]{3}\b|\b[A-Z]{2}[ -]\d{3}[ -][A-Z]{2}\b"
        r"|\b[A-ZÄÖÜ]{1,3}-[A-Z]{1,2}[ -]?\d{1,4}\b"  # plates
        r"|\b\d{4}[ -]?(?<!00 ?)(?!GBP|CHF|PLN|RPM|FPS|MHZ|GHZ|PST|CST|GMT|BST|SMS)[B-DF-HJ-NP-TV-Z]{3}\b"
        r"|\b(?=[\w-]{0,7}\d)(?=[\w-]{0,7}[A-Z])(?=[\w-]{8}(?![\w-]))(?:(?:[A-Z]{1,3}|\d{1,3})(?:-|\b)){3}"
        r"|\b[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b|\b\d{8}-?[A-Z]\b",  # British and Spanish personal numbers
        hint=r"\d[ -]?[A-Z]|[A-Z][ -]?\d|[a-z]\d",
    ),
    Rule(
        NUMBER,
        rf"<cue>(?: (?i:number|no\.?|plate))?{_TOLD}(?P<value>(?i:[a-z]{{2}}\d\d ?[a-z]{{3}}"
        r"|(?:[a-zäöü]{1,3}[ -]){1,2}\d{2,4}(?:-[a-z]{2})?)|(?=[A-Z -]{0,8}\d)[A-Z\d]{1,7}(?:[ -][A-Z\d]{1,4}){0,2})\b",
        _PLATES,
        hint=DIGIT,
    ),
    Rule(
        NUMBER,
        rf"{_EDGE}(?<!-)(?=(?:[A-Za-z-]{{0,20}}\d){{3}})[A-Za-z]{{1,20}}-?\d[A-Za-z\d-]{{0,40}}(?<!-)"
        rf"|{_EDGE}(?!{_DATE_OR_TIME})\d{{1,12}}-?[A-Za-z]{{1,8}}-?\d{{2}}[A-Za-z\d]{{0,20}}",
        hint=r"[A-Za-z]-?\d",
    ),
    Rule(
        NUMBER,
        rf"<cue>(?: (?i:number|no\.?|id|nr\.?|n[°º]|num[eé]ro|número|nummer))?{_TOLD}"
        rf"(?P<value>\d{{3,6}})(?![\d]|[ .,:/-]\d)",
        f"{NUMBER_LABELS}|code|id|ending|ending in|ending with|digits|endet auf|finissant par|termina en|eindigt op",
        hint=DIGIT,
    ),
    Rule(NUMBER, r"#(?P<value>\d{3,6})(?![\d]|[ .,:/-]\d)", hint="#"),
    Rule(NUMBER, r"(?i)\b[\da-f]{2}(?:[:-][\da-f]{2}){5}\b", hint=r"[:-]\w\w[:-]"),  # a MAC address
]

# These two kinds are provisional. `_classified` drops each match or gives it a placeholder's kind.
_IP = "ip"
_DIGIT_RUN = "digits"
_NUMERIC_KINDS = (NUMBER, _IP, _DIGIT_RUN)
_UNCLASSIFIED = [
    Rule(_IP, r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)", hint=r"\.\d+\.\d"),
    Rule(_IP, r"(?i)(?<![\w:])[\da-f]{1,4}(?::[\da-f]{0,4}){2,7}(?![\w:])", hint=r":\w{0,4}:"),
    Rule(
        _DIGIT_RUN,
        r"(?<![\d$€£¥])(?<!(?<!\d{4})\d[.,:])\+?\(?\d(?:(?:[ ().\-‐-–/]{0,2}| [-–/] )\d){5,30}+(?!(?<!\d{4})[:,]\d)",
        hint=rf"{DIGIT}(?:[ ().\-‐-–/]{{0,3}}{DIGIT}){{5}}",
    ),
]
_PRIVATE = Rules(*_SECRETS, *_CONTACTS, *_DATES, *ADDRESSES, *_NUMBERS, *_UNCLASSIFIED)

# Numbers that are not private: error codes, versions, routers' addresses, dates and amounts.
_TECHNICAL_LABELS = (
    "error|err|errno|fault|status|exception|version|ver|v|build|firmware|release|patch|fehler|fehlercode|fehlermeldung"
    "|erreur|versión|errore|versione|erro|versão|fout|foutcode|foutmelding|versie"
)
_TECHNICAL = Rules(
    Rule(
        "",
        rf"<cue>(?: (?i:code|number|message|no\.?|nr\.?))?(?: {_IS})?"
        rf"[ :=#.(\"'-]{{0,3}}[A-Za-z_-]{{0,12}}\d[\w.-]{{0,30}}",
        _TECHNICAL_LABELS,
    ),
    Rule(
        "",
        r"\b0[xX][\dA-Fa-f]{2,16}\b|\b(?:KB|CVE-|ERR[_-]?|ORA-|ISO ?|RFC ?)\d[\d-]{2,12}|\b[A-Z]{2}-\d{5,6}-\d\b"
        r"|\bE-?\d{2,4}\b|\b\d{3,4}x\d{3,4}\b",
        hint=r"\d[xX]|[A-Z][ _-]?\d",
    ),
    Rule(
        "",
        r"(?<![\w.+])(?!(?:\d{1,3}\.){3}\d{1,3}\b)[1-9]\d{0,3}(?:\.\d{1,5}\.\d\b|\.\d(?=\.\d))(?:\.\d{1,6}){0,2}\b",
        hint=r"\d\.\d+\.\d",
    ),
    Rule(
        "", r"<cue>[^\d\n]{1,20}\d{1,2}(?:\.\d{1,2}){2}\.\d{1,5}", "update|updated|upgrade|upgraded|install|installed"
    ),
)
_HOME_NETWORKS = [
    ipaddress.ip_network(network)
    for network in "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 169.254.0.0/16 255.0.0.0/8 fe80::/120".split()
]
_NOT_PRIVATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?: \d\d?(?:\.\d\d)?)?"  # dates
    r"|(?:19|20)\d\d ?[-–/] ?(?:19|20)?\d\d|\d\d?\.\d\d ?[-–] ?\d\d?\.\d\d"  # ranges of years and times
    r"|[1-9]\d{0,2}(?:[ .]\d00)?(?:[ .]000)+|[1-9]\d{0,5}\.\d\d?|[1-9]\d?0+ ?[-–] ?[1-9]\d?0+"  # amounts, ranges
)
_MIN_DIGITS = 6  # of a number that is private without a label

# The words before a value, or the question in the turn before, may tell what it is.
_QUESTION_LENGTH = 160  # characters at the end of a turn
_QUESTIONS = Rules(
    Rule(DATE, "<cue>", _BIRTH),
    Rule(KEY, r"<cue>(?:,? \p{L}{1,12}){0,3}[?.]$", f"{_PASSWORDS}|{_PINS}|passwort|kennwort|wachtwoord"),
)
_BARE_SECRET = Rules(Rule(KEY, r"^(?i:it['’]?s |it is )?(?P<value>(?=\S{0,60}\d)[^\s\[]{3,60}?)\.?$", hint=DIGIT))
_BARE_LEAD = len("Yes, it is ")  # a value with no more before it answers the turn before
_DIGITS_LABEL = regex.compile(
    r"(?ri)(?P<phone>phone|call|mobil|cell|\btel|\btél|text me|whatsapp|reach"
    r"|handy|ruf|móvil|portable|телефон|电话|手机|هاتف)"
    rf"|{any_of(NUMBER_LABELS)}"
)


def private_spans(text: str, previous_turn: str = "") -> list[Span]:
    """The text's private values, in order and without overlaps. The turn before may tell what a bare value is."""
    spans = _PRIVATE.spans(text)
    for question in _QUESTIONS.spans(previous_turn[-_QUESTION_LENGTH:]):
        answers = _A_DATE if question.kind == DATE else _BARE_SECRET
        spans = answers.spans(text) + spans
    if not spans:
        return []
    merged: list[Span] = []
    for span in in_reading_order(_classified(text, spans, previous_turn)):
        if not merged or span.start >= merged[-1].stop:
            merged.append(span)
        elif span.stop > merged[-1].stop:
            merged[-1] = merged[-1]._replace(stop=span.stop)
    return merged


def _classified(text: str, spans: list[Span], previous_turn: str) -> Iterator[Span]:
    """Drop versions, error codes, routers, dates and amounts, and give each other run of digits its kind."""
    is_harmless = _harmless_characters(text, spans)
    for start, stop, kind in spans:
        if kind not in _NUMERIC_KINDS:
            yield Span(start, stop, kind)
            continue
        written = text[start:stop]
        suspect_count = sum(char.isalnum() and not is_harmless[index] for index, char in enumerate(written, start))
        if suspect_count < (_MIN_DIGITS if kind == _DIGIT_RUN else 1):
            continue
        if kind == NUMBER or (kind == _IP and _ip_address(written)):
            yield Span(start, stop, NUMBER)
        elif kind == _DIGIT_RUN and not _NOT_PRIVATE.fullmatch(written):
            is_bare = start <= _BARE_LEAD
            before = f"{previous_turn[-80:]} {text[:start]}" if is_bare else text[max(start - 40, 0) : start]
            yield Span(start, stop, _kind_of_digits(written, before))


def _harmless_characters(text: str, spans: list[Span]) -> bytearray:
    """A flag for each character, which is set within a version, an error code or a router's address."""
    flags = bytearray(len(text))
    if any(span.kind in _NUMERIC_KINDS for span in spans):
        routers = [span for span in spans if span.kind == _IP and _is_impersonal_ip(text[span.start : span.stop])]
        for start, stop, _ in _TECHNICAL.spans(text) + routers:
            flags[start:stop] = b"\1" * (stop - start)
    return flags


def _ip_address(written: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(written)
    except ValueError:
        return None


def _is_impersonal_ip(written: str) -> bool:
    """Whether it is a router's address or a mask, or is as short as a public resolver's 8.8.8.8."""
    address = _ip_address(written)
    if address is None:
        return False
    return len(written) == len("8.8.8.8") or any(address in network for network in _HOME_NETWORKS)


def _kind_of_digits(written: str, before: str) -> str:
    """Tell a card, a phone number and any other number apart.

    Between the last two, the nearest label decides. Without one, three or more groups of digits make a phone number.
    """
    digits = [int(char) for char in written if char.isdecimal()]
    if 13 <= len(digits) <= 19 and written[0] != "+" and (_passes_luhn_check(digits) or len(digits) == 16):
        return CARD
    is_social_security_number = re.fullmatch(r"\d{3}[ -]\d\d[ -]\d{4}", written)
    if not 7 <= len(digits) <= 15 or is_social_security_number:
        return NUMBER
    if written[0] in "+(":
        return PHONE
    label = _DIGITS_LABEL.search(before)
    if label:
        return PHONE if label["phone"] else NUMBER
    return PHONE if len(re.findall(r"\d+", written)) > 2 else NUMBER


def _passes_luhn_check(digits: list[int]) -> bool:
    doubled = [2 * digit for digit in digits[-2::-2]]
    checksum = sum(digits[-1::-2]) + sum(value // 10 + value % 10 for value in doubled)
    return checksum % 10 == 0
