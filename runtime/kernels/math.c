/* The vector functions of generated loop nests. This file ships as bitcode, and LLVM inlines it into them.
 * Vectors pass through pointers, so that no calling convention is involved. */
#include "runtime/kernels/vector.h"

typedef double Doubles __attribute__((ext_vector_type(LANES)));
typedef uint64_t DoubleWords __attribute__((ext_vector_type(LANES)));

static const double INVERSE_FACTORIALS[] = {
    1.0,        1.0,         1.0 / 2,      1.0 / 6,       1.0 / 24,       1.0 / 120,       1.0 / 720,
    1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};

#define Real float
#define Reals Floats
#define Bits Words
#define NAME(name) name##_f32
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#define EXP_TERMS 7
#define LOG_TERMS 4
#include "runtime/kernels/exponential.h"

#define Real double
#define Reals Doubles
#define Bits DoubleWords
#define NAME(name) name##_f64
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define EXP_TERMS 13
#define LOG_TERMS 10
#include "runtime/kernels/exponential.h"

/* Without a fused multiply-add, each term would be rounded twice: there the sum is kept in doubles. */
#if defined(__FMA__) || defined(__aarch64__)
typedef Floats Partial;
#else
typedef Doubles Partial;
#endif

INLINE Floats polynomial(Floats x, const float *coefficients, int count) {
    Partial sum = coefficients[0];
    _Pragma("clang loop unroll(full)") for (int i = 1; i < count; i++) sum =
        sum * __builtin_convertvector(x, Partial) + coefficients[i];
    return __builtin_convertvector(sum, Floats);
}

/* x P(x * x) / Q(x * x), for an odd function that levels off at 1. The coefficients are fitted for the least relative
 * error up to where it does, and at the limit the fit is safely above 1. This takes half the operations of a way
 * through exp, and is within 6 units in the last place. */
INLINE Floats levelling_ratio(Floats x, const float *p, const float *q, int count, float limit) {
    x = at_most_f32(at_least_f32(x, -limit), limit);
    return at_most_f32(at_least_f32(x * polynomial(x * x, p, count) / polynomial(x * x, q, count), -1), 1);
}

INLINE Floats tanh_f32(Floats x) {
    static const float P[] = {1.338429545e-08F, 2.063582542e-05F, 3.497457830e-03F, 1.338268816e-01F, 1};
    static const float Q[] = {7.790250720e-07F, 3.288517764e-04F, 2.588436194e-02F, 4.671600759e-01F, 1};
    return levelling_ratio(x, P, Q, 5, 9.5F);
}

INLINE Floats erf_f32(Floats x) {
    static const float P[] = {2.053884145e-06F, 2.843393595e-04F, 3.742845729e-03F,
                              5.267933011e-02F, 1.898796856e-01F, 1.128379226e+00F};
    static const float Q[] = {3.810228736e-05F, 1.156933373e-03F, 1.492401958e-02F,
                              1.138914451e-01F, 5.016094446e-01F, 1};
    return levelling_ratio(x, P, Q, 6, 4.2F);
}

INLINE Doubles tanh_f64(Doubles x) {
    Doubles grown = small_expm1_f64(at_most_f64(2 * __builtin_elementwise_abs(x), 40));
    return __builtin_elementwise_copysign(grown / (grown + 2), x);
}

/* Rounding to an odd last bit first keeps the second rounding from being a double one. */
INLINE HalfBits narrow_doubles(Doubles x) {
    Floats near = __builtin_convertvector(x, Floats);
    Doubles back = __builtin_convertvector(near, Doubles);
    Words overshot = __builtin_convertvector(__builtin_elementwise_abs(back) > __builtin_elementwise_abs(x), Words);
    Words inexact = __builtin_convertvector(back != x, Words);
    return narrow_floats((Floats)(((Words)near + overshot) | (inexact & 1)));
}

#define EXPORT(name, Result, Operand)                                                                                  \
    __attribute__((always_inline)) void encc_##name(Result *result, const Operand *x) { *result = name(*x); }
#define EXPORT_BOTH(name) EXPORT(name##_f32, Floats, Floats) EXPORT(name##_f64, Doubles, Doubles)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
EXPORT_BOTH(exp)
EXPORT_BOTH(expm1)
EXPORT_BOTH(log)
EXPORT_BOTH(log1p)
EXPORT_BOTH(tanh)
EXPORT_BOTH(sigmoid)
EXPORT(erf_f32, Floats, Floats)
EXPORT(widen_halves, Floats, HalfBits)
EXPORT(narrow_floats, HalfBits, Floats)
EXPORT(narrow_doubles, HalfBits, Doubles)
// NOLINTEND(bugprone-macro-parentheses)
