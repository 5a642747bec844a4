"""Lists the words that have a usual meaning in a file's name, such as `monday`, `final` and `store`."""

from unicodedata import normalize

# These are in English, German, French, Spanish, Portuguese, Italian and Dutch, without their accents.
_MONTHS = """
    january february march april may june july august september october november december
    januar februar marz maerz mai juni juli oktober dezember
    janvier fevrier mars avril juin juillet aout septembre octobre novembre decembre
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    janeiro fevereiro marco maio junho julho setembro outubro novembro dezembro
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
    januari februari maart mrt mei augustus
"""
_WEEKDAYS = """
    monday tuesday wednesday thursday friday saturday sunday
    montag dienstag mittwoch donnerstag freitag samstag sonntag
    lundi mardi mercredi jeudi vendredi samedi dimanche
    lunes martes miercoles jueves viernes sabado domingo
    segunda terca quarta quinta sexta
    lunedi martedi mercoledi giovedi venerdi sabato domenica
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
"""
_TIMES_AND_VERSIONS = """
    yesterday today morning noon evening night am pm
    one two three first second third st nd rd th initial next last
    old older new newer previous current latest
    v version rev draft revised final fixed corrected updated copy
"""
_UNITS = """
    store shop branch outlet site location region zone district area territory market country
    warehouse depot plant factory office department dept division team company entity
    tenant client customer account vendor supplier partner merchant device sensor machine station host node
    filiale lager werk standort mandant magasin agence tienda sucursal loja filial negozio winkel
"""

UNITS = frozenset(_UNITS.split())
"""Words whose number tells apart things that exist side by side, as in store_1.csv and store_2.csv."""
COUNTED_IN_TIME = ("day", "week", "month", "quarter", "run", "snapshot")
"""Words whose number tells one delivery from the next."""
REVISIONS = ("revised", "rev", "final", "fixed", "fix", "corrected", "correction", "amended", "resent")
"""Words that say that a file takes the place of the one whose name lacks them."""


def _also_cut_short(words: str) -> set[str]:
    return {word[:length] for word in words.split() for length in (3, 4, None)}


_MONTH_WORDS = _also_cut_short(_MONTHS)
_SERIAL_WORDS = _MONTH_WORDS | _also_cut_short(_WEEKDAYS) | set(_TIMES_AND_VERSIONS.split())


def is_month(word: str) -> bool:
    return word in _MONTH_WORDS


def is_serial(word: str) -> bool:
    """True if the word, in lower case, tells a file's time or version, and not what the file holds."""
    return "".join(filter(str.isalpha, normalize("NFD", word))) in _SERIAL_WORDS
