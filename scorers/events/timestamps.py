"""Times, as programs and as people write them."""

import contextlib
import re
from datetime import UTC, datetime

LAST_EPOCH_SECOND = 100_000_000_000
"""In the year 5138. Larger numbers are milliseconds, microseconds or nanoseconds."""
MAX_DATE_CHARACTERS = 80
COMPACT_DATE = re.compile(r"20\d\d[01]\d[0-3]\d")
SPREADSHEET_DAY = re.compile(r"\s*4\d{4}(?:\.\d*)?\s*")
"""From 2009 to 2036. As epoch seconds, it would be a moment on 1 January 1970."""
ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)", re.IGNORECASE)
"""dateutil would turn the offset's sign, as POSIX does and people do not."""


def epoch_seconds(time: object) -> float:
    """Read a date (UTC unless it says otherwise), or an epoch time in any usual unit."""
    if type(time) is int and 0 <= time < LAST_EPOCH_SECOND:
        return time
    if isinstance(time, str) and not _is_number(time):
        moment = datetime.fromisoformat(_as_iso(time))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, str | int | float) and not isinstance(time, bool):
        number = float(time) if isinstance(time, str) else time
        for per_second in 1, 10**3, 10**6, 10**9:
            if 0 <= number < LAST_EPOCH_SECOND * per_second:
                return number / per_second
    raise ValueError("should be ISO 8601, or epoch seconds or milliseconds")


def checked(time: object) -> object:
    """As it is, or in ISO 8601 if it was a date spelt another way."""
    if isinstance(time, str) and not _is_number(time):
        return _as_iso(time)
    epoch_seconds(time)
    return time


def _is_number(text: str) -> bool:
    if SPREADSHEET_DAY.fullmatch(text):
        raise ValueError("should be ISO 8601: this looks like a spreadsheet's number for a day")
    return text.strip().replace(".", "", 1).isdecimal() and not COMPACT_DATE.fullmatch(text)


def _as_iso(text: str) -> str:
    with contextlib.suppress(ValueError):
        datetime.fromisoformat(text)
        return text
    # Twitter's spelling has one reading, and the search for others costs ten times its post.
    with contextlib.suppress(ValueError):
        return datetime.strptime(text, "%a %b %d %H:%M:%S %z %Y").isoformat()
    match _readings(text) if len(text) <= MAX_DATE_CHARACTERS else []:
        case [only]:
            return only.removesuffix("T00:00:00")
        case []:
            raise ValueError("should be ISO 8601, or epoch seconds or milliseconds")
    raise ValueError("should be ISO 8601: as written, it could be more than one day")


def _readings(text: str) -> list[str]:
    """One, unless a part is missing or the order of day, month and year is in doubt."""
    from dateutil import parser

    text = ZONE_BEFORE_OFFSET.sub("", text.strip())
    in_order = re.match(r"\d{4}\D", text)
    guesses = [(2000, 1, False, False), (2004, 3, not in_order, False), (2000, 1, False, True)]
    try:
        moments = [
            parser.parse(text, default=datetime(y, n, n), dayfirst=d, yearfirst=f, tzinfos=_zone)
            for y, n, d, f in guesses
        ]
        return list({moment.isoformat() for moment in moments})
    except (ValueError, ArithmeticError):
        return []


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("a name such as CST stands for several zones")
    return offset
