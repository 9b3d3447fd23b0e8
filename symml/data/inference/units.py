"""Units of measurement: their spellings, and the factors between them."""

from fractions import Fraction

PERCENT = "%"
FRACTION = "fraction"
"""The unit of a spreadsheet's percent cell, which displays 90% and stores 0.9."""

TIME_UNITS = ("year", "yr", "month", "week", "day", "hour", "hr", "minute", "second", "sec")
CURRENCY_PATTERN = (
    r"[A-Z]{0,2}\$|[¢-¥\u20a0-\u20c0฿]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN"
)
_MEASURE_PATTERN = "[kmµ]g|[kcm]m|m[²2³3]|ml|lbs?|oz|ft|mph|km/h|kwh?|kcal|mmhg|bpm|[kmg]b|kr|zł|kč"
_TIME_UNIT_PATTERN = f"(?:{'|'.join(TIME_UNITS)}|min|mile)s?"
UNIT_PATTERN = (
    rf"{CURRENCY_PATTERN}|[%‰円元g]|°[CF]?|(?i:{_MEASURE_PATTERN})"
    rf"|(?<= )(?:[GmlLsh]|(?i:{_TIME_UNIT_PATTERN}))"
)

_SCALES: tuple[dict[str, int | str], ...] = (  # the size of each unit of one quantity
    {FRACTION: 1, PERCENT: "0.01", "‰": "0.001"},
    {"kg": 1000, "g": 1, "mg": "1e-3", "µg": "1e-6", "lb": "453.59237", "oz": "28.349523125"},
    {"km": 1000, "m": 1, "cm": "0.01", "mm": "0.001", "ft": "0.3048", "mile": "1609.344"},
    {"l": 1000, "ml": 1},
    {"week": 604800, "day": 86400, "hour": 3600, "hr": 3600, "h": 3600, "minute": 60, "min": 60,
     "second": 1, "sec": 1, "s": 1},
    {"year": 12, "yr": 12, "month": 1},
    {"km/h": 1, "mph": "1.609344"},
)  # fmt: skip
_SYNONYMS = {"eur": "€", "gbp": "£", "usd": "$", "us$": "$", "m2": "m²", "m3": "m³"}


def normalize_unit(text: str) -> str:
    """Return the canonical spelling of a unit: `kg` for `KG`, `year` for `years`, `€` for `EUR`."""
    unit = text.lower()
    unit = unit.removesuffix("s") if len(unit) > 1 and unit.isalpha() else unit
    return _SYNONYMS.get(unit, unit)


def get_conversion_factor(source: str, target: str) -> Fraction | None:
    """Return the factor from `source` units to `target` units, or None if there is no fixed one.

    A `target` of "" stands for plain numbers. These are compatible only with a unit that has no
    multiples, such as a currency, and with the stored value of a percent cell.

    >>> get_conversion_factor("g", "kg"), get_conversion_factor("$", "€")
    (Fraction(1, 1000), None)
    """
    source, target = normalize_unit(source), normalize_unit(target)
    scale = next((scale for scale in _SCALES if source in scale), {})
    if source == target or (not target and (not scale or source == FRACTION)):
        return Fraction(1)
    return Fraction(scale[source]) / Fraction(scale[target]) if target in scale else None


def scale_number(number: float, factor: Fraction) -> float:
    """Multiply the decimal representation of `number` by `factor`, so that 0.07 is exactly 7%."""
    if factor == 1 or not abs(number) < 1e290:
        return number
    return float(Fraction(repr(number)) * factor)
