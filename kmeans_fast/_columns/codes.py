"""Recognises columns of whole numbers that name things and measure nothing, such as IDs."""

import re

import numpy as np

# A column is judged by the shape of its values only if there are this many.
LEAST_JUDGED = 20
# These are the names that pandas gives to an index that has no name.
UNNAMED_INDEX = re.compile(r"unnamed:? ?0|__index_level_\d+__")
# A name that ends in one of these words is that of a code.
CODE_WORDS = re.compile(
    r"id|[gu]uid|key|code|[fps]k|zip\d?|postal|plz|cep|fips|sku|ean|upc|gtin|isbn|ssn|(tele)?phone"
    r"|.{2,}code|.{3,}(?<!mon)(?<!tur)(?<!whis)(?<!hoc)key"
    r"|(.{3,}id)(?<!aid)(?<!bid)(?<!oid)(?<!acid)(?<!alid)(?<!olid)(?<!uid)(?<!rid)(?<!pid)"
    r"(?<!mid)(?<!vid)"
)
# One of these may end the name of a code or of a count, so the values decide.
DOUBTFUL_WORDS = re.compile(r".*(id|no|nr|nbr|num|number|nummer)|row|idx|index|level|#")
# A name with one of these words is that of an amount or a count.
MEASURE_WORDS = re.compile(
    r"(n|of|per|amount|amt|count|cnt|total|sum|avg|mean|qty|quantity|price|cost|income|salary|wage"
    r"|revenue|sale|spend|spending|spent|balance|value|paid|fee|profit|budget|score|point|visit"
    r"|view|click|step|line|token|byte|population|size|area|weight|length|height|distance|mileage"
    r"|duration|second|minute|hour|day|year|age|mass|sqft|calorie|vote|turnover|limit|volume|cent"
    r"|dollar|usd|eur|gbp|x|y|anzahl|betrag|einkommen|gehalt|preis|umsatz|montant|prix|revenu"
    r"|salaire|cantidad|importe|ingreso|monto|precio|salario|valor)s?"
)
TIME_WORDS = {"at", "ts", "time", "timestamp", "date", "datetime", "epoch", "created", "updated"}
# These are the seconds from 1970 to the years 1990 and 2050.
EPOCH_RANGE = (6.3e8, 2.5e9)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+|#", spaced)


def _measures(words: list[str]) -> bool:
    return any(map(MEASURE_WORDS.fullmatch, words))


def _whole(values: np.ndarray) -> np.ndarray | None:
    """Returns the values that are not missing, if they are whole numbers and there are several."""
    values = values[np.isfinite(values)].astype(np.float64)
    return values if len(values) > 1 and (values == np.rint(values)).all() else None


def _are_dates(values: np.ndarray) -> bool:
    """Looks for 202112, 20211231 and 20211231235959. A few cells may stand for "no date"."""
    middle = np.partition(values, len(values) // 2)[len(values) // 2]
    digits = len(f"{middle:.0f}")
    if digits not in (6, 8, 12, 14) or len(values) < 5:
        return False
    days = values * 100 + 1 if digits == 6 else values // 10 ** (digits - 8)
    year, month, day = days // 10_000, days // 100 % 100, days % 100
    valid = (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12)
    valid &= (day >= 1) & (day <= 31)
    return bool((valid | (values <= 0) | (year == 9999)).all() and valid.mean() > 0.5)


def _are_epochs(values: np.ndarray) -> bool:
    low, high = values.min(), values.max()
    return any(EPOCH_RANGE[0] * 1e3**i < low and high < EPOCH_RANGE[1] * 1e3**i for i in range(4))


def _are_even(values: np.ndarray) -> bool:
    """Says whether the values could have been drawn evenly from their range."""
    places, n = (np.sort(values) - values.min()) / max(1, np.ptp(values)), len(values)
    distinct = np.unique(places)
    if len(distinct) < LEAST_JUDGED:
        return False
    # Repeats of a few scattered values say no more about the shape than those values do.
    evidence = n if np.ptp(values) < 5 * len(distinct) else min(n, 2 * len(distinct))
    # The first is the Kolmogorov-Smirnov test. The second finds the gaps between groups of amounts.
    level = np.abs(places - np.linspace(0, 1, n)).max() < 1.8 / evidence**0.5 + 1 / len(distinct)
    return bool(level and np.diff(distinct).max() < (np.log(len(distinct)) + 5) / len(distinct))


def _fill_a_range(values: np.ndarray) -> bool:
    """Says whether the values all differ and leave few gaps, as row numbers do in any order."""
    return len(np.unique(values)) == len(values) and bool(np.ptp(values) < 2 * len(values))


def _look_like_codes(values: np.ndarray) -> bool:
    if len(values) < LEAST_JUDGED or values.min() < 0:
        return False
    if _fill_a_range(values):
        return True
    distinct = np.unique(values)
    if len(distinct) < 3 or ((distinct % 5 == 0) | (distinct % 100 == 99)).mean() > 0.7:
        return False  # People round amounts, and not codes.
    low, high = distinct[0], distinct[-1]
    digits = len(f"{high:.0f}")
    shortest = 10.0 ** (digits - 1)
    if (values >= shortest).mean() >= 0.85:  # Nearly all have the same length.
        # Amounts this widely spread would spill over into another digit.
        hemmed_in = digits >= 3 and low < 1.5 * shortest and high > 9 * shortest
        scattered = 4 * len(distinct) <= len(values) and high - low > 20 * len(distinct)
        if hemmed_in or digits >= 9 or (digits >= 4 and scattered):
            return True
    # Codes are handed out from 1, from a power of ten, in a block of large numbers, or in order.
    slack = 5 * (high - low) / len(distinct)
    many = len(values) >= 100  # The weaker signs need a strict test of evenness.
    from_one = low < 1 + slack and (high > 1000 or (high > 150 and low > 0 and many))
    from_ten = digits >= 4 and shortest <= low < shortest + slack
    in_block = digits >= 8 or (digits >= 5 and high - low < high / 3)
    rising = many and bool((np.diff(values) > 0).all())
    return (from_one or from_ten or in_block or rising) and _are_even(values)


def why_code(name: str | None, values: np.ndarray, first: bool) -> str | None:
    """Returns what kind of code a column surely is, or None.

    It judges by the name, which is None without a header, and by the column's first values.
    """
    if (whole := _whole(values)) is None:
        return None
    words, steps = _words(name or ""), np.diff(whole)
    last = words[-1] if words else ""
    if _are_dates(whole) or (TIME_WORDS.intersection(words) and _are_epochs(whole)):
        return "a date"
    counts_rows = whole[0] in (0, 1) and bool((steps == 1).all()) and len(whole) >= LEAST_JUDGED
    unnamed = name is not None and (UNNAMED_INDEX.fullmatch(name.lower()) or (first and not name))
    # A coordinate may count up too. R gives its row numbers a capital X.
    if unnamed or (first and counts_rows and name != "x") or last == "id":
        return "an ID or row number"
    # In "price_code" the last word decides, and in "lines_of_code" or "sales_per_zip" it does not.
    if {"n", "num", "of", "per", "by", "lines"}.intersection(words[:-1]):
        return None
    if CODE_WORDS.fullmatch(last) or (words[:1] == ["id"] and not _measures(words)):
        return "a key or code"
    if DOUBTFUL_WORDS.fullmatch(last):
        numbering = last in ("no", "nr", "nbr", "num", "number", "#") and len(words) > 1
        rising = bool((steps > 0).all()) and (numbering or len(words) == 1) and last[-2:] != "id"
        shaped = not _measures(words) and (
            (numbering and _are_even(whole))
            or (last not in ("index", "level") and "aid" not in last and _look_like_codes(whole))
        )
        if rising or shaped or _fill_a_range(whole):
            return "an ID or row number"
    return None


def may_be_code(name: str, values: np.ndarray) -> bool:
    """Says whether a sample of a column looks like a code, and its name does not say otherwise."""
    whole = _whole(values)
    return whole is not None and not _measures(_words(name)) and _look_like_codes(whole)
