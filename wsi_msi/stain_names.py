"""Reads a laboratory's name for a slide's stain. Nothing else can tell PAS from H&E."""

import re

_OTHERS = (
    r"ihc|immuno\w*|dab|[cfs]?ish|eber|unstained",
    r"d?pas(d|ab)?|abpas|periodic|alcian|mucicarmine|congo|(tri|poly)chrome|masson|retic\w*",
    r"giemsa|mgg|gms|grocott|pap|papanicolaou|evg|elastic\w*|gieson|perls|gram|afb|ziehl",
    # What a prostate laboratory stains for.
    r"pin\W?[234]|cocktail|triple|amacr|racemase|p504s|p[46]\d|hmw\W?ck|34[bβ]\w*|(pan)?ck\d*",
    r"ae1|erg|pten|ps[am]a?p?|nkx3|ki\W?67|mib\W?1|cd\d+\w?|synaptophysin|chromogranin|gata3",
    r"mmr|mlh\W?1|msh\W?[26]|pms\W?2|pd\W?l1|her2",
)
_OTHER = re.compile(rf"\b({'|'.join(_OTHERS)})\b")
# What may stand beside a name. Any other word, as in "recut for IHC", may mean that it is H&E.
_FILLER = re.compile(r"\b(stain|blue|red|acid|schiff|van|and|ab|d|s|x?\d+)\b|\W")
_HE = re.compile(r"(he|ha?ematoxylin(and)?eosin|hande)(stain)?(x?\d+)?")


def names_he(name: str) -> bool:
    """Whether this names H&E and nothing else."""
    return bool(_HE.fullmatch(re.sub(r"[\s&+/._-]", "", name.lower())))


def names_another_stain(name: str) -> bool:
    """Whether this names only stains other than H&E. Of anything else, the colours decide."""
    rest, others = _OTHER.subn("", name.lower().replace("_", " "))
    return others > 0 and not _FILLER.sub("", rest)
