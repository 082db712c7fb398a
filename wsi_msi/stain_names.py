"""Reads a laboratory's name for a slide's stain. Nothing else can tell PAS from H&E."""

import re

_OTHERS = (
    r"ihc|immuno\w*|dab|[cfs]?ish|eber|unstained",
    r"d?pas(d|ab)?|abpas|periodic|alcian|mucicarmine|congo|(tri|poly)chrome|masson|retic\w*",
    r"giemsa|mgg|gms|grocott|pap|papanicolaou|evg|elastic\w*|gieson|perls|gram|afb|ziehl",
    # What a prostate laboratory stains for.
    r"pin\W?[234]|cocktail|triple|amacr|racemase|p504s|p[1456]\d|hmw\W?ck|34[bβ]\w*|(pan)?ck\d*",
    r"ae1|erg|pten|ps[am]a?p?|nkx3|ki\W?67|mib\W?1|cd\d+\w?|synaptophysin|chromogranin|gata3",
    r"mmr|mlh\W?1|msh\W?[26]|pms\W?2|pd\W?l1|her2",
)
_OTHER = re.compile(rf"\b({'|'.join(_OTHERS)})\b")
# What may stand beside a name. Any other word, as in "recut for IHC", may mean that it is H&E.
_FILLER = re.compile(r"\b(stain|blue|red|acid|schiff|van|and|ab|d|s|levels?|[lx]?\d+)\b|\W")
_HE = re.compile(r"\b(h\W*(and)?\W*e|ha?ematoxylin\W*(and)?\W*eosin)(x?\d+)?\b")
_BESIDE_HE = re.compile(r"\b(routine|recut|deeper|stain|levels?|[lx]?\d+)\b|[\s/.,()-]")
_YET_TO_COME = re.compile(r"follow|pend|request|order|await|later|next|plan|requir|need|due|\?")


def names_he(name: str) -> bool:
    """Whether this names H&E and nothing else."""
    rest, found = _HE.subn("", _words(name))
    return found > 0 and not _BESIDE_HE.sub("", rest)


def names_another_stain(name: str) -> bool:
    """Whether this names only stains other than H&E. Of anything else, the colours decide."""
    words = _words(name)
    if _OTHER.match(words):  # what follows a stain's name describes it, as in "PAS with diastase"
        return not (_HE.search(words) or _YET_TO_COME.search(words))
    rest, others = _OTHER.subn("", words)
    return others > 0 and not _FILLER.sub("", rest)


def _words(name: str) -> str:
    return name.lower().replace("_", " ").strip()
