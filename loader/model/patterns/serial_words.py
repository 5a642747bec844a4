"""Lists the words that tell a file's time or version, such as `monday` or `final`, and not what it holds.

By these, sales_monday.csv and sales_final.csv count as deliveries of the same thing.
"""

from unicodedata import normalize

# These are in English, German, French, Spanish, Portuguese, Italian and Dutch, without their accents.
_MONTHS_AND_DAYS = """
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday
    januar februar marz maerz mai juni juli oktober dezember
    montag dienstag mittwoch donnerstag freitag samstag sonntag
    janvier fevrier mars avril juin juillet aout septembre octobre novembre decembre
    lundi mardi mercredi jeudi vendredi samedi dimanche
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    lunes martes miercoles jueves viernes sabado domingo
    janeiro fevereiro marco maio junho julho setembro outubro novembro dezembro
    segunda terca quarta quinta sexta
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
    lunedi martedi mercoledi giovedi venerdi sabato domenica
    januari februari maart mrt mei augustus
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag
"""
_TIMES_AND_VERSIONS = """
    yesterday today morning noon evening night am pm
    one two three first second third st nd rd th initial next last
    old older new newer previous current latest
    v version rev draft revised final fixed corrected updated copy
"""
_WORDS = {it[:length] for it in _MONTHS_AND_DAYS.split() for length in (3, 4, None)}
_WORDS.update(_TIMES_AND_VERSIONS.split())


def is_serial(word: str) -> bool:
    """True if the word, in lower case, is one of them. A month or weekday may be cut to 3 or 4 letters."""
    return "".join(filter(str.isalpha, normalize("NFD", word))) in _WORDS
