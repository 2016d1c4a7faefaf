"""Format numbers consistently for all tables and figures."""

import math

_TIME_UNITS = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3))


def format_amount(value: float) -> str:
    """Return three significant digits, or all integer digits if there are more. Use no exponent."""
    if value == 0:
        return "0"
    if abs(value) < 0.001:
        return "<0.001" if value > 0 else ">-0.001"
    magnitude = math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{min(3, max(0, 2 - magnitude))}f}"


def format_estimate(value: float, half_width: float) -> str:
    """Return `value` ± `half_width`, rounded up to its last digit. NaN and zero are omitted."""
    text = format_amount(value)
    if not half_width > 0 or text == "<0.001":
        return text
    decimal_count = len(text.partition(".")[2])
    scale = 10**decimal_count
    return f"{text}±{math.ceil(round(half_width * scale, 6)) / scale:,.{decimal_count}f}"


def format_signed(value: float, half_width: float = 0) -> str:
    """Return what `format_estimate` does, with a sign unless `value` rounds to zero."""
    if abs(value) < 0.001:
        return f"0±{format_amount(half_width)}" if half_width >= 0.001 else "0"
    return ("+" if value > 0 else "-") + format_estimate(abs(value), half_width)


def select_time_unit(seconds: float) -> tuple[str, float]:
    """Return the name of the unit for `seconds`, and its length in seconds."""
    return next((unit for unit in _TIME_UNITS if seconds / unit[1] < 999.5), ("s", 1))


def format_duration(seconds: float) -> str:
    unit, unit_seconds = select_time_unit(seconds)
    return f"{format_amount(seconds / unit_seconds)} {unit}"


def format_speedup(value: float, low: float, high: float) -> str:
    """Return `value` in percent, ± its distance to the farther bound, rounded up."""
    text = f"{100 * value:+z.1f}"
    if math.isnan(low):
        return text
    return f"{text}±{math.ceil(round(1000 * max(high - value, value - low), 6)) / 10:.1f}"
