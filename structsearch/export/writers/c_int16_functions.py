"""The arithmetic functions of the int16 C source. `fixed_point.program` has their equivalents in NumPy."""

from typing import NamedTuple

from structsearch.export.fixed_point.program import TANH_LIMIT, IntegerProgram


class Helper(NamedTuple):
    text: str
    byte_count: int  # of its code and its call, on an AVR


ACTIVATION_EXPRESSIONS = {
    "relu": "sum < 0 ? 0 : sum",
    "tanh": "compute_tanh(sum)",
    "exp": "compute_exp2(sum)",
    "square": "((int32_t)saturate(sum) * saturate(sum) + 16384) >> 15",
    "linear-quadratic": "compute_linear_quadratic(sum)",
}

_CLAMP = """\
static int32_t clamp(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

static int16_t saturate(int32_t value)
{
    return (int16_t)clamp(value, -INT16_MAX, INT16_MAX);
}"""

_INTERPOLATE = """\
/* Interpolates an ascending table whose entries are 256 positions apart. */
static uint16_t interpolate(const uint16_t *table, uint16_t position)
{
    const uint16_t low = READ_WORD(table[position >> 8]), rise = READ_WORD(table[(position >> 8) + 1]) - low;

    return (uint16_t)(low + (((uint32_t)rise * (position & 255) + 128) >> 8));
}"""

_TANH = f"""\
/* Returns 32768 tanh(x / 8192). */
static int32_t compute_tanh(int32_t x)
{{
    const int32_t magnitude = interpolate(tanh_table, (uint16_t)clamp(x < 0 ? -x : x, 0, {TANH_LIMIT}));

    return x < 0 ? -magnitude : magnitude;
}}"""

_EXP2 = """\
/* Returns 32768 * 2^(min(x, 0) / 8192). */
static int32_t compute_exp2(int32_t x)
{
    const int32_t biased = clamp(x, -17 * INT32_C(8192), 0) + 17 * INT32_C(8192);

    return (((int32_t)interpolate(exp2_table, biased & 8191) << 2 >> (17 - (biased >> 13))) + 1) >> 1;
}"""

_SIGNED_LOG = """\
/* Returns 2048 log2(x), for x > 0. */
static uint16_t compute_log2(uint32_t x)
{
    uint16_t exponent = 31;

    for (; x < UINT32_C(0x80000000); x <<= 1)
        exponent--;
    return (uint16_t)(exponent * 2048 + ((interpolate(log2_table, (uint16_t)(x >> 16) >> 1 & 16383) + 8) >> 4));
}

/* Returns 2048 sign(x) log2(1 + |x| / width). */
static int16_t compute_signed_log(int32_t x, uint32_t width)
{
    const int32_t magnitude = (int32_t)compute_log2((uint32_t)(x < 0 ? -x : x) + width) - compute_log2(width);

    return saturate(x < 0 ? -magnitude : magnitude);
}"""

_LINEAR_QUADRATIC = """\
/* Returns 5120 (0.1 z + 0.9 (c - c |c| / 4)), where z is x / 8192, and c is z clamped to [-2, 2]. */
static int32_t compute_linear_quadratic(int32_t x)
{
    const int32_t clamped = clamp(x, -16384, 16384);

    return (x + 9 * (clamped - (clamped * (clamped < 0 ? -clamped : clamped) >> 15))) >> 4;
}"""

_SOFTMAX = """\
/* Converts base-2 logits with the scale 8192 to probabilities with the scale 32768. */
static void apply_softmax(int32_t *outputs)
{
    int32_t max_logit = -VALUE_LIMIT;
    uint32_t total = 0;

    for (unsigned k = 0; k < OUTPUTS; k++)
        if (outputs[k] > max_logit)
            max_logit = outputs[k];
    for (unsigned k = 0; k < OUTPUTS; k++)
        total += (uint32_t)(outputs[k] = compute_exp2(outputs[k] - max_logit));
    for (unsigned k = 0; k < OUTPUTS; k++)
        outputs[k] = (int32_t)(((uint32_t)outputs[k] * 32768 + total / 2) / total);
}"""

_HELPERS = {  # in the order of their definitions; a key of TABLES also selects that table
    "clamp": Helper(_CLAMP, 0),
    "interpolate": Helper(_INTERPOLATE, 260),
    "relu": Helper("", 20),
    "square": Helper("", 190),
    "tanh": Helper(_TANH, 100),
    "exp2": Helper(_EXP2, 150),
    "log2": Helper(_SIGNED_LOG, 280),
    "linear-quadratic": Helper(_LINEAR_QUADRATIC, 250),
    "softmax": Helper(_SOFTMAX, 200),
}


def select_helpers(program: IntegerProgram) -> dict[str, Helper]:
    """Return the helpers that `program` calls, since an unused function is a compiler warning."""
    names = {"clamp", *(unit.activation for unit in program.units)}
    if program.is_classification:
        names.add("softmax")
    if names & {"exp", "softmax"}:
        names.add("exp2")
    if any(feature.kind == "log" for feature in program.features):
        names.add("log2")
    if names & {"tanh", "exp2", "log2"}:
        names.add("interpolate")
    return {name: helper for name, helper in _HELPERS.items() if name in names}
