"""The rules for street addresses, postcodes and coordinates."""

from rejoinder.privacy.rules import DIGIT, Rule
from rejoinder.text.placeholders import ADDRESS

_PLAIN_STREETS = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|crescent|terrace|close"  # seldom anything else
_STREETS = (
    f"{_PLAIN_STREETS}|drive|dr|court|ct|place|pl|square|sq|way|row|highway|hwy|parkway|pkwy|gardens|grove|circle|alley"
    "|mews|trail|plaza|walk|loop|rise|hill|view|parade|quay|wharf"
)
_NOT_A_STREET = (
    r"(?!(?i:the|an?|to|[oi]n|at|of|for|from|and|or|down|up|we|is|minutes?|hours?|miles?|meters?|blocks?|[ap]m)\b)"
)
_FRENCH_STREETS = "rue|avenue|av|boulevard|bd|chemin|allée|impasse|quai"
_SOUTHERN_STREETS = (
    "calle|avenida|avda|paseo|carrer|carretera|rua|travessa|praça|alameda|estrada|viale|piazza|piazzale|vicolo"
)
_AMBIGUOUS_STREETS = "via|corso|largo|plaza|camino|av|c"  # after these, the name must have a capital
_GERMANIC_STREETS = "straße|strasse|str\\.?|gasse|allee|straat|gracht|plein|laan|kade|dijk|singel|gatan|vägen|vej"
_PROPER = r"(?:(?![KMGT]B\b)\p{Lu}[\p{L}'’.-]{0,30}|\d{1,3}(?:st|nd|rd|th))"
_PARTICLES = r"(?:(?:de|du|des|la|las|los|del|della|dei|delle|di|da|do|das|dos) |[dl]['’]){0,2}"
_STREET_NAME = rf"{_PARTICLES}{_PROPER}(?: {_PARTICLES}{_PROPER}){{0,3}}"
_HOUSE = r"\d{1,6}(?:-\d{1,4})?[A-Za-z]?"
_THEN_HOUSE = rf",? (?:(?i:n[º°.o]{{1,2}}|número) ?)?{_HOUSE}\b"
_FLAT = r"(?:,? (?i:apt|apartment|flat|suite|unit|#)\.? ?#?\d{1,5}[A-Za-z]?)?"
_TOWN = r"(?!Euro|Dollar|Pound|Franken|Punkte|Points|Coins|Credits|Miles|Kilo|Stück)\p{Lu}[\p{L}-]{2,30}"
_POSTCODE_LABELS = (
    "postcode|post code|postal code|zip|zipcode|zip code|eircode|plz|postleitzahl|code postal|código postal"
    "|codigo postal|codice postale|cp|cap|cep"
)

ADDRESSES = [
    # English streets, as in "12 Harbour Street, Apt 4".
    Rule(ADDRESS, rf"\b{_HOUSE},? (?:{_PROPER} ){{1,4}}<cue>{_FLAT}", _STREETS, hint=r"\d[A-Za-z]?,? [^a-z]"),
    Rule(ADDRESS, rf"\b{_HOUSE},? (?:{_NOT_A_STREET}[\w'’-]{{1,30}} ){{1,3}}<cue>{_FLAT}", _PLAIN_STREETS, hint=DIGIT),
    # Post office boxes.
    Rule(
        ADDRESS,
        r"(?i:\bP\.? ?O\.? )Box \d{1,6}|(?i:po box|postfach|postbus|apartado) \d{1,6}",
        "box|postfach|postbus|apartado",
        hint=DIGIT,
    ),
    # German, Dutch and Scandinavian streets, as in "Zwiebelstraße 5".
    Rule(
        ADDRESS,
        rf"\b(?:\p{{Lu}}[\p{{L}}-]{{1,30}} ?(?i:{_GERMANIC_STREETS}|platz)|\p{{Lu}}[\p{{L}}-]{{1,30}}"
        r"(?: Weg| Ring|[wW]eg|damm|ufer)"
        rf"|\p{{Ll}}{{3,30}}(?:{_GERMANIC_STREETS})) {_HOUSE}\b",
        hint=rf"(?i:{_GERMANIC_STREETS}|platz|weg|ring|damm|ufer) \d",
    ),
    # French streets, as in "3 bis, rue de la Paix".
    Rule(
        ADDRESS,
        rf"\b{_HOUSE}(?: bis| ter)?,? <cue>\.? "
        rf"(?:{_STREET_NAME}|(?<=(?i:rue|allée|impasse|chemin) ){_PARTICLES}[\p{{L}}-]{{3,30}})",
        _FRENCH_STREETS,
        hint=DIGIT,
    ),
    Rule(ADDRESS, rf"\b{_HOUSE},? <cue> (?=d[eu]s? ){_STREET_NAME}", "place|route|cours", hint=DIGIT),
    # Spanish, Portuguese and Italian streets, as in "Calle Mayor, 7".
    Rule(ADDRESS, rf"<cue>\.? (?:\p{{L}}{{1,30}} ){{0,4}}?\p{{L}}{{1,30}}{_THEN_HOUSE}", _SOUTHERN_STREETS, hint=DIGIT),
    Rule(ADDRESS, rf"<cue>(?:(?<![cC]) |(?<![cC])\. |/ ?){_STREET_NAME}{_THEN_HOUSE}", _AMBIGUOUS_STREETS, hint=DIGIT),
    # Russian, Chinese and Arabic streets.
    Rule(
        ADDRESS,
        r"(?i:\b(?:ул\.|улиц[аеуы]|проспект|пр-т|переулок|пер\.) ?"
        r"[\p{L}-]{2,30}(?: [\p{L}-]{3,30})?,? (?:д\. ?|дом )?\d{1,4})"
        r"|\p{Han}{2,8}[路街道巷]\d{1,5}[号號](?:\d{1,5}[室楼])?"
        r"|(?:\d{1,5} )?شارع \p{L}{2,30}(?: \p{L}{2,30})?(?: \d{1,5})?",
        hint="(?i:ул[.и]|проспект|пр-т|пер[.е])|[号號]|شارع",
    ),
    # Addresses that a postcode of five digits gives away.
    Rule(
        ADDRESS,
        rf"\b{_HOUSE} (?:{_PROPER} ){{0,3}}{_PROPER}, (?:{_PROPER},? ){{1,4}}\d{{5}}\b"
        rf"|(?<=, )[A-Z]{{2}} \d{{5}}(?:-\d{{4}})?\b"
        rf"|(?:\b{_STREET_NAME} {_HOUSE}, |(?<=^|\n|, |\d |\p{{Lu}}\p{{Ll}}{{2,30}}(?<!Error|Code|Version|Order) "
        rf"|\b(?:in|à|a|en|em|nach|to) ))(?!\d\d000 \p{{Ll}})\d{{5}} {_TOWN}",
        hint=r"\d{5}",
    ),
    # A postcode of four digits and its town, after a house number.
    Rule(
        ADDRESS,
        rf"(?<=\p{{L}}\.? {_HOUSE},? )(?!20[0-3]\d)\d{{4}}(?: ?(?i:[a-z]{{2}}))? {_TOWN}",
        hint=r"\d[a-z]?,? \d{4}",
    ),
    # British and Canadian postcodes. "PS4 1TB" and "q3 2nd" do not count.
    Rule(
        ADDRESS,
        r"\b(?i:[a-z]{1,2}\d[a-z\d]? ?\d(?![gt]b|hz|(?-i:st|nd|rd|th))[abd-hjlnp-uw-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d)\b",
        hint=r"[A-Za-z]\d",
    ),
    # Dutch postcodes, and coordinates.
    Rule(
        ADDRESS,
        r"\b(?!\d\d00|20[0-3]\d)[1-9]\d{3} ?"
        r"(?![KMGT]B|[AP]M|HZ|K[GM]|[CM]M|ML|[HU]D|TV|PC|XP|BC|AD|OK|US|UK|EU|T[IO])[A-Z]{2}\b"
        rf"|\b[1-9]\d{{3}} ?[A-Z]{{2}} {_TOWN}|-?\b\d\d?\.\d{{4,12}}, ?-?\d{{1,3}}\.\d{{4,12}}",
        hint=r"\d{4} ?[A-Z]{2}|\.\d{4}",
    ),
    # Any postcode after its label.
    Rule(
        ADDRESS,
        r"<cue>(?: (?i:is|ist|lautet|est|es|è|é))?[ :=]{1,3}"
        r"(?P<value>\d{4} ?(?i:(?!en|is|in|of|or|to|so|if|et)[a-z]{2})\b|\d{4,5}(?:-\d{3,4})?\b"
        r"|(?i:[a-z]{1,2}\d[a-z\d]?(?: ?[a-z\d]{0,3}\d[a-z\d]{0,3})?)\b)",
        _POSTCODE_LABELS,
        hint=DIGIT,
    ),
]
