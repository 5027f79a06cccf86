"""The sizes past which input is refused. All lie well above real use."""

from acclimate._errors import InputError

LONGEST_TEXT = 10_000_000  # Characters.
LONGEST_LINE = 10 * LONGEST_TEXT  # A line may hold two texts, and JSON may spend six characters on one.
DEEPEST_JSON = 100
MOST_CELLS = 50_000_000  # In the rectangle that a sheet's values span, which is held in memory whole.
_FREE_EXPANSION = 256 * 2**20  # Bytes.
_MOST_EXPANSION = 100  # Ordinary text shrinks to a third or a tenth.


def text_too_long(place: str) -> InputError:
    return InputError(
        f"{place}: a text is longer than the limit of {LONGEST_TEXT:,} characters. "
        "Split it, or look for a lost line end or closing quote."
    )


def json_too_deep(place: str) -> InputError:
    return InputError(f"{place}: the JSON is nested deeper than the limit of {DEEPEST_JSON} levels. Flatten it.")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_FREE_EXPANSION, _MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks past the limit: more than {_FREE_EXPANSION // 2**20} MiB and {_MOST_EXPANSION} times "
            "its packed size. If you trust it, save it uncompressed as CSV or JSON Lines."
        )
