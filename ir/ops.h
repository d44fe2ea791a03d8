/* The primitives, and what each one computes. */
#ifndef ENCC_IR_OPS_H
#define ENCC_IR_OPS_H

/* Elementwise primitives: X(NAME, text, operand count).
 *
 * Each operand is a scalar, or has the result's rank with every size either the result's or the literal 1.
 * Operands share one element type unless a note says otherwise. Integers wrap, and nothing traps. */
#define ELEMENTWISE_OPS(X)                                                                                             \
    X(NEG, "neg", 1)                                                                                                   \
    X(ABS, "abs", 1)                                                                                                   \
    X(NOT, "not", 1) /* logical for bool, bitwise for integers; so are and, or, xor */                                 \
    X(FLOOR, "floor", 1)                                                                                               \
    X(CEIL, "ceil", 1)                                                                                                 \
    X(ROUND, "round", 1) /* halves to even */                                                                          \
    X(SQRT, "sqrt", 1)                                                                                                 \
    X(EXP, "exp", 1)                                                                                                   \
    X(EXPM1, "expm1", 1)                                                                                               \
    X(LOG, "log", 1)                                                                                                   \
    X(LOG1P, "log1p", 1)                                                                                               \
    X(TANH, "tanh", 1)                                                                                                 \
    X(SIGMOID, "sigmoid", 1)                                                                                           \
    X(ERF, "erf", 1)                                                                                                   \
    X(SIN, "sin", 1)                                                                                                   \
    X(COS, "cos", 1)                                                                                                   \
    X(TAN, "tan", 1)                                                                                                   \
    X(ASIN, "asin", 1)                                                                                                 \
    X(ACOS, "acos", 1)                                                                                                 \
    X(ATAN, "atan", 1)                                                                                                 \
    X(SINH, "sinh", 1)                                                                                                 \
    X(COSH, "cosh", 1)                                                                                                 \
    X(ASINH, "asinh", 1)                                                                                               \
    X(ACOSH, "acosh", 1)                                                                                               \
    X(ATANH, "atanh", 1)                                                                                               \
    X(ADD, "add", 2)                                                                                                   \
    X(SUB, "sub", 2)                                                                                                   \
    X(MUL, "mul", 2)                                                                                                   \
    X(DIV, "div", 2) /* integers round toward zero, and a zero divisor gives 0 */                                      \
    X(REM, "rem", 2) /* with the dividend's sign; an integer zero divisor gives 0 */                                   \
    X(POW, "pow", 2) /* floats only */                                                                                 \
    X(MIN, "min", 2) /* NaN wins, here and in max */                                                                   \
    X(MAX, "max", 2)                                                                                                   \
    X(AND, "and", 2)                                                                                                   \
    X(OR, "or", 2)                                                                                                     \
    X(XOR, "xor", 2)                                                                                                   \
    X(SHIFT_LEFT, "shift_left", 2)   /* a count past the width gives 0 */                                              \
    X(SHIFT_RIGHT, "shift_right", 2) /* zeros come in; a count past the width gives 0 */                               \
    X(EQUAL, "equal", 2)             /* comparisons give bool */                                                       \
    X(LESS, "less", 2)                                                                                                 \
    X(LESS_EQUAL, "less_equal", 2)                                                                                     \
    X(SELECT, "select", 3)   /* bool condition, yes, no */                                                             \
    X(CAST, "cast", 1)       /* dtype. Float to integer truncates and saturates, and NaN gives 0 */                    \
    X(BITCAST, "bitcast", 1) /* dtype, of the same width */                                                            \
    X(EXPECT, "expect", 4)   /* x, bool ok, i64 a, i64 b; status, message. x, or a failed call where ok is false */

typedef enum Op {
#define X(NAME, text, operands) OP_##NAME,
    ELEMENTWISE_OPS(X)
#undef X

    /* Views of one operand. The backend moves no data for them, except for a reshape that strides cannot express. */

    /* shape, of the same rank. Each size is kept or was 1; a symbolic one may turn out to be either. */
    OP_BROADCAST,
    /* shape, with as many elements. */
    OP_RESHAPE,
    /* order: axis i of the result is axis order[i] of the operand. */
    OP_TRANSPOSE,
    /* axis, start, length, step: elements start + i * step for i < length, all in range. The step may be negative. */
    OP_SLICE,
    /* axis, taps, stride, dilation, padding. The axis becomes two, [length, taps], whose element (i, j) is the
     * operand's i * stride + j * dilation. With reach = (taps - 1) * dilation + 1, the length is
     * max(0, (size - reach) / stride + 1). Pools reduce a window, and convolutions multiply one by weights.
     * Under PADDING_SAME_* a second operand, a scalar, fills cells so that the length is ceil(size / stride). */
    OP_WINDOW,

    /* dtype. The bytes along the last axis, whose size is a constant, read as another element type. It moves no data,
     * but elements do not survive it, so it does not count as a view. */
    OP_REPACK,
    /* axis: any number of operands, whose other sizes are equal. */
    OP_CONCAT,
    /* x, scalar fill; axis, before, after. Neither amount is negative. */
    OP_PAD,
    /* length: the i64 vector 0, 1, 2... */
    OP_IOTA,
    /* x, i64 indices; axis, which the indices' axes replace. An index out of range gives 0. */
    OP_GATHER,
    /* x [n, ...], i64 indices [m], updates [m, ...]; fold. In order, update i replaces row indices[i] of a copy of
     * x, or is folded into it. An index out of range is skipped. */
    OP_SCATTER,
    /* f64 or i64 keys: the i64 indices that sort the last axis ascending, stably, NaN last. */
    OP_SORT,
    /* axes, fold. The axes stay, with size 1. No elements give the fold's identity. Not for bool. */
    OP_REDUCE,
    /* a, b; depth. The last `depth` axes of a, flattened to k, are summed against b [k, n]: the result is a's other
     * axes, then n. A b of higher rank [batch..., k, n] shares its leading sizes with a. With f32 a, b may be f16.
     * A u8 a with an i8 b gives i32. */
    OP_MATMUL,

    /* An i64 scalar; symbol. No result: it defines the symbol as the operand, clamped to the symbol's bounds. */
    OP_MEASURE,
    /* condition, status, message, shown. No operand or result: the call fails unless the condition is nonzero. */
    OP_CHECK,
    /* A bool scalar, and two regions without parameters whose yields have equal types. Where the operand is a size
     * literal c, sizes a and b that differ give the result the size select(c, a, b). */
    OP_IF,
    /* The one loop. Operands: `states` initial states, then sequences [length, ...], then, if `masked`, i64 row
     * lengths. The region takes the states and an element of each sequence, and yields the next states, of the same
     * types, and an element of each output. Results: the final states, then the outputs [length, ...].
     *   symbol   the position along the sequences: 0 to length - 1, descending if `reverse`.
     *   masked   axis 0 of every state and element is the row, and rows are independent. Where position >= a row's
     *            length, that row keeps its states and its outputs are zero.
     *   stops    state 0 is a bool scalar, and no step is taken once it is false. Later outputs are unspecified.
     *   block    if set, a step takes up to this many positions from `symbol` on. `extent` is how many, and
     *            elements keep a leading axis of that size. Blocks start at multiples of `block`.
     *   divisible  any shorter even block gives the same results, so the backend may take one.
     *   start    if set, the number that messages give position 0, as earlier steps were taken outside the loop. */
    OP_RECURRENCE,

    /* What the fusing passes make. Their region is a formula: elementwise nodes on scalars, with a parameter for
     * each operand. It refers to nothing outside itself but constant scalars. */

    /* One loop nest; shape, axes, folds. Operands broadcast to the shape as elementwise ones do. Result i holds yield
     * i at every point if folds[i] is FOLD_NONE, and otherwise its reduction over the axes. */
    OP_NEST,
    /* Matmuls of one a with `gates` weights of one shape, and their epilogue; depth, gates, masked.
     * Operands: a, the weights, others that broadcast to the products' shape, then, if `masked`, i64 row lengths.
     * The formula takes the products and the others. When masked, the products are [position, row, ...], and results
     * at or past a row's length are unspecified. */
    OP_PANEL,
    OP_COUNT
} Op;

typedef enum Fold { FOLD_NONE, FOLD_SUM, FOLD_PRODUCT, FOLD_MIN, FOLD_MAX } Fold;
typedef enum Padding { PADDING_NONE, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding;

/* Why a call fails. Numbered as in encc.h. */
typedef enum Status {
    STATUS_OK = 0,
    STATUS_SHAPE = 3,
    STATUS_VALUE = 4,
    STATUS_NONFINITE = 7,
    STATUS_LIMIT = 9
} Status;

enum { MAX_PANEL_GATES = 8 }; /* of one panel */

static inline int op_is_elementwise(Op op) { return op < OP_BROADCAST; }
static inline int op_is_view(Op op) { return op >= OP_BROADCAST && op <= OP_WINDOW; }

const char *op_name(Op op);

#endif
