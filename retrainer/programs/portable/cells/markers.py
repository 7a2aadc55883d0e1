"""The text that stands for a blank, or for true or false."""

# Blanks in every column that is not declared as text.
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
# Blanks to `pandas.read_csv` too, and so to a script, which therefore gets them as blanks in service.
TO_PANDAS = frozenset({"None", "#N/A N/A", "#NA", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"})
# In lower case. Blanks among a bundled model's categories, since pandas may have blanked them on the way.
AMONG_CATEGORIES = frozenset(
    {"", "?", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none"}
)
# Part of the split's format: a change here moves rows between the training part and the holdout.
HASHED_AS_BLANK = frozenset(
    {"", "na", "n/a", "<na>", "nan", "nat", "null", "none", "?", "\\n", "nil", "n.a.", "missing", "unknown"}
    | {"-", "--", ".", "..", "inf", "-inf", "infinity", "-infinity"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# What a cell of a boolean column means, by its lower case.
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), "True"),
    **dict.fromkeys(("false", "f", "no", "n", "0"), "False"),
}
