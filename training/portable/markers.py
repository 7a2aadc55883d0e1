"""The text that stands for a blank."""

MARKERS = frozenset(
    {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "?", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
    # The same errors from a German or a French spreadsheet.
    | {"#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"}
)
# In lower case. These are blanks among numbers, dates or booleans, and categories among words.
AMONG_VALUES = frozenset(
    {marker.lower() for marker in MARKERS}
    | {
        "none",
        "nil",
        "missing",
        "unknown",
        "n.a.",
        "#na",
        "-nan",
        "no data",
        ":",
        "(null)",
        "(blank)",
        "0000-00-00",
    }
    | {"-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "inf", "+inf", "-inf", "infinity", "-infinity"}
)
