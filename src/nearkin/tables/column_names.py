"""What a column's name says of it."""

import re

_ID = re.compile(
    r"(?i:^(#|index|idx|row.?(num.*|no|id|names?)?|order|obs|observation|seq|key|nr\.?|no\.?)$)"
    r"|(?i:(^|[\W_])(id|uuid|no\.?|nr\.?|number|#)$|^id[\W_])|[a-z]I[dD]$"
)

_NAME = re.compile(r"(?i)((full|first|last|sur|given|family|customer|client|patient).?)?name")
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^id[\W_])|[a-z]I[dD]$")
_INDIVIDUAL = re.compile(
    r"(?i)(customer|cust|client|patient|subject|participant|respondent|person|individual|user|"
    r"member|employee|student|speaker|household|account)[\W_]*(id|uuid|no\.?|nr\.?|number|code|#)?"
    r"|id|pid|nr\.?"
)
_PERIOD = re.compile(r"(?i)(year|quarter|month|week|day|hour|period|time|t)s?")
_BIRTH = re.compile(r"(?i)birth|(?<![a-z])(born|dob|built|founded)(?![a-z])")
_MEASURE = re.compile(
    r"(?i)(?<![a-z])(age|dose|temp|temperature|size|length|depth|height|weight|distance|speed|"
    r"count|quantity|tenure|years|months|weeks|days|hours|minutes|seconds)(?![a-z])"
)


def is_unnamed(name: str) -> bool:
    """Recognise what the file readers, pandas and Arrow call a column that had no name."""
    return bool(re.fullmatch(r"(?i)unnamed:? \d+|__index_level_\d+__", name))


def names_an_id(name: str) -> bool:
    return bool(_ID.search(name))


def names_a_person(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def names_an_identifier(name: str) -> bool:
    """Say whether the column is surely no amount, as "room number" may be."""
    return bool(_IDENTIFIER.search(name))


def names_an_individual(name: str) -> bool:
    return bool(_INDIVIDUAL.fullmatch(name))


def names_a_period(name: str) -> bool:
    return bool(_PERIOD.fullmatch(name))


def names_a_measure(name: str) -> bool:
    return names_a_period(name) or bool(_MEASURE.search(name))


def names_a_birth(name: str) -> bool:
    """Such a date tells an age, and not when the row was recorded."""
    return bool(_BIRTH.search(name))
