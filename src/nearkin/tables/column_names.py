"""What a column's name says of it."""

import re

_ID = re.compile(
    r"(?i:^(#|index|idx|row.?(num.*|no|id)?|key|nr\.?|no\.?)$)"
    r"|(?i:(^|[\W_])(id|uuid|no\.?|nr\.?|number|#)$|^id[\W_])|[a-z]I[dD]$"
)

_NAME = re.compile(r"(?i)((full|first|last|sur|given|family|customer|client|patient).?)?name")


def is_unnamed(name: str) -> bool:
    """Recognise what the file readers, pandas and Arrow call a column that had no name."""
    return bool(re.fullmatch(r"(?i)unnamed:? \d+|__index_level_\d+__", name))


def names_an_id(name: str) -> bool:
    return bool(_ID.search(name))


def names_a_person(name: str) -> bool:
    return bool(_NAME.fullmatch(name))
