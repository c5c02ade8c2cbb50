"""The part of the C source that reads inputs: missing values, sentinel codes and category labels."""

from string import Template

from structsearch.export.ir import ExportModel
from structsearch.export.labels import (
    PADDING_CHARACTERS,
    build_character_folds,
    build_folded_spellings,
    build_spellings,
)
from structsearch.export.writers.c_text import DOUBLE, FLOAT, FloatType, format_initializers, format_string_literal

LABEL_CODE_BYTES, LABEL_ENTRY_BYTES, POINTER_BYTES = 900, 24, 8

_DOUBLE_MISSING_FUNCTIONS = """\
/* With -Ofast or -ffast-math a compiler assumes that no value is NaN, so NaN is tested and created through its bits. */
#if DBL_MANT_DIG == 24 /* double has 32 bits on some microcontrollers */
typedef uint32_t double_bits;
#else
typedef uint64_t double_bits;
#endif
#define MAGNITUDE_BITS ((double_bits)-1 >> 1)
#define INFINITY_BITS (MAGNITUDE_BITS >> (DBL_MANT_DIG - 1) << (DBL_MANT_DIG - 1))
union double_value { double number; double_bits bits; };

static inline int is_missing(double number)
{
    volatile union double_value value;
    value.number = number;
    return (value.bits & MAGNITUDE_BITS) > INFINITY_BITS;
}

static inline double make_missing(void)
{
    volatile union double_value value;
    value.bits = MAGNITUDE_BITS;
    return value.number;
}"""

_FLOAT_MISSING_FUNCTIONS = """\
union float_value { float number; uint32_t bits; };

static inline int is_missing_float(float number)
{
    volatile union float_value value;
    value.number = number;
    return (value.bits & UINT32_C(0x7FFFFFFF)) > UINT32_C(0x7F800000);
}

static inline float make_missing_float(void)
{
    volatile union float_value value;
    value.bits = UINT32_C(0x7FFFFFFF);
    return value.number;
}"""

MISSING_VALUE_FUNCTIONS = {DOUBLE: _DOUBLE_MISSING_FUNCTIONS, FLOAT: _FLOAT_MISSING_FUNCTIONS}

_READ_INPUT = Template("""\
/* Returns input k of one row. A sentinel, or an invalid category code, is a missing value. */
static inline $name read_input$variant(const $name *inputs, int k)
{
$body
}""")

_CATEGORY_CHECK = Template("""\
    static const FLASH int category_counts[INPUTS] = {
$category_counts
    };

    if (category_counts[k]
        && !(inputs[k] >= 0 && inputs[k] < category_counts[k] && inputs[k] == floor$suffix(inputs[k])))
        return make_missing$variant();""")

_LABEL_FUNCTIONS = Template("""\
static double find_label(int input, int is_folded, const char *text, size_t length)
{
    static const struct { int input, is_folded, code; const char *text; } labels[] = {
$labels
    };

    for (size_t k = 0; k < sizeof labels / sizeof *labels; k++)
        if (labels[k].input == input && labels[k].is_folded == is_folded
            && strncmp(labels[k].text, text, length) == 0 && labels[k].text[length] == 0)
            return labels[k].code;
    return make_missing();
}

/* Removes padding from both ends of *text, and returns the remaining length. */
static size_t trim_label(const char **text)
{
    static const char *const padding[] = {
$padding
    };
    size_t length = strlen(*text), previous_length;

    do {
        previous_length = length;
        for (size_t k = 0; k < sizeof padding / sizeof *padding; k++) {
            const size_t size = strlen(padding[k]);
            if (length >= size && memcmp(*text, padding[k], size) == 0)
                *text += size, length -= size;
            if (length >= size && memcmp(*text + length - size, padding[k], size) == 0)
                length -= size;
        }
    } while (length < previous_length);
    return length;
}

/* The length of an integer such as 12.00 without its point and zeros; for any other text, `length`. */
static size_t trim_zero_decimals(const char *text, size_t length)
{
    const size_t sign = text[0] == '-', point = sign + strspn(text + sign, "0123456789");
    const int is_integer = point > sign && (text[sign] != '0' || point == 1);
    const int has_decimals = point + 1 < length && text[point] == '.';

    return is_integer && has_decimals && point + 1 + strspn(text + point + 1, "0") == length ? point : length;
}

/* Looks a label up regardless of letter case and character width. */
static double find_folded_label(int input, const char *text, size_t length)
{
    static const struct { const char *character, *replacement; } folds[] = {
$folds
    };
    char key[$key_size];
    size_t key_length = 0;

    for (const char *end = text + length; text < end;) {
        const char *replacement = text;
        size_t read_size = 1, write_size = 1;
        for (size_t k = 0; k < sizeof folds / sizeof *folds; k++)
            if (strncmp(text, folds[k].character, strlen(folds[k].character)) == 0) {
                replacement = folds[k].replacement;
                read_size = strlen(folds[k].character);
                write_size = strlen(replacement);
            }
        if (key_length + write_size >= sizeof key)
            return make_missing();
        memcpy(key + key_length, replacement, write_size);
        key_length += write_size;
        text += read_size;
    }
    key[key_length] = 0;
    return find_label(input, 1, key, key_length);
}""")

CODE_FUNCTION_BODY = """\
    const size_t trimmed_length = trim_label(&label), length = trim_zero_decimals(label, trimmed_length);
    const double code = find_label(input, 0, label, length);

    return is_missing(code) ? find_folded_label(input, label, length) : code;"""


def build_read_function(ir: ExportModel, value_type: FloatType) -> str:
    category_counts = [len(column.categories or ()) for column in ir.inputs]
    category_check = _CATEGORY_CHECK.substitute(
        value_type._asdict(), category_counts=format_initializers(map(str, category_counts))
    )
    statements = [category_check] if ir.has_categories else []
    statements += [
        f"    if (k == {index} && inputs[k] == {value_type.format_number(sentinel)})\n"
        f"        return make_missing{value_type.variant}();"
        for index, column in enumerate(ir.inputs)
        for sentinel in column.sentinels
    ]
    return _READ_INPUT.substitute(value_type._asdict(), body="\n".join([*statements, "    return inputs[k];"]))


def _list_labels(ir: ExportModel) -> list[tuple[int, int, int, str]]:
    return [
        (index, is_folded, code, text)
        for index, column in enumerate(ir.inputs)
        for is_folded, codes in enumerate([build_spellings(column), build_folded_spellings(column)])
        for text, code in codes.items()
    ]


def estimate_label_bytes(ir: ExportModel) -> int:
    """Estimate the flash that `build_label_functions` takes."""
    label_bytes = sum(LABEL_ENTRY_BYTES + len(text.encode()) + 1 for *_, text in _list_labels(ir))
    characters = [*PADDING_CHARACTERS, *(text for pair in build_character_folds(ir.inputs).items() for text in pair)]
    character_bytes = POINTER_BYTES * len(characters) + sum(len(text.encode()) + 1 for text in set(characters))
    return LABEL_CODE_BYTES + label_bytes + character_bytes


def build_label_functions(ir: ExportModel) -> str:
    labels = _list_labels(ir)
    folds = build_character_folds(ir.inputs) or {".": "."}  # C has no empty arrays
    return _LABEL_FUNCTIONS.substitute(
        labels=format_initializers(
            f"{{{index}, {is_folded}, {code}, {format_string_literal(text)}}}"
            for index, is_folded, code, text in labels
        ),
        padding=format_initializers(map(format_string_literal, PADDING_CHARACTERS)),
        folds=format_initializers(
            f"{{{format_string_literal(character)}, {format_string_literal(replacement)}}}"
            for character, replacement in folds.items()
        ),
        key_size=1 + max(len(text.encode()) for *_, text in labels),
    )
