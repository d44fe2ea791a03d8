/* The size algebra: forms that must simplify, and random expressions against plain integer arithmetic. */
#include "ir/size.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#define N size_of

static Size dimension(const char *name) { return symbol_new(name, SYMBOL_DIMENSION, NULL, NULL)->size; }
static Size over(Size a, int64_t number) { return size_divide(a, N(number)); }
#define assert_size(size, text) assert_string_equal(size_text(size), text)

static Size window_length(Size size, int reach, int stride) {
    return size_max(N(0), size_plus(over(size_plus(size, -reach), stride), 1));
}

static void divisions_simplify(void **state) {
    (void)state;
    Size t = dimension("t"), b = dimension("b"), half = over(size_plus(t, 1), 2);
    assert_size(half, "(t + 1) / 2");
    assert_size(size_plus(over(size_plus(t, -2), 2), 1), "t / 2");
    assert_size(over(size_plus(half, 1), 2), "(t + 3) / 4");
    assert_size(over(size_plus(size_times(t, 4), 3), 8), "t / 2");
    assert_size(size_modulo(size_plus(size_times(t, 6), 5), N(3)), "2");
    assert_ptr_equal(size_divide_up(t, N(2)), half);
    assert_size(size_divide(size_times(size_multiply(b, half), 80), size_times(b, 16)), "5 * ((t + 1) / 2)");
    assert_size(size_divide(size_multiply(size_plus(t, -2), b), size_plus(t, -2)), "b");
    assert_size(window_length(window_length(window_length(t, 3, 1), 3, 2), 2, 2), "max((t + 1) / 4 - 1, 0)");
}

static void the_prover_decides(void **state) {
    (void)state;
    Size t = dimension("t"), b = dimension("b");
    Size position = symbol_new("i", SYMBOL_RUNNING, NULL, size_plus(t, -1))->size;
    Size excess = size_subtract(size_times(size_divide_up(t, N(2)), 2), t);
    assert_size(size_clamp(excess, N(0), N(1)), "2 * ((t + 1) / 2) - t");
    assert_size(size_less(position, t), "1");
    assert_size(size_less(size_multiply(position, b), size_plus(size_multiply(t, b), 1)), "1");
    assert_size(size_less(size_modulo(t, size_plus(b, 1)), size_plus(b, 1)), "1");
    assert_size(size_equal(size_subtract(t, size_min(t, N(5))), size_max(size_plus(t, -5), N(0))), "1");
    assert_size(size_select(size_less(t, b), t, b), "min(b, t)");
    assert_size(size_select(size_equal(t, N(0)), N(0), t), "t");
    assert_size(size_less(t, N(5)), "(t < 5)");
    assert_size(size_upper_bound(size_plus(position, 1)), "t");
    assert_size(size_upper_bound(size_modulo(position, N(4))), "3");
}

static void extreme_constants_do_not_overflow(void **state) {
    (void)state;
    Size t = dimension("t"), area = size_multiply(t, dimension("u")), signed_area = size_subtract(area, t);
    assert_ptr_equal(size_clamp(N(INT64_MAX), N(0), area), area);
    assert_ptr_equal(size_clamp(signed_area, N(INT64_MIN), N(INT64_MAX)), signed_area);
    assert_size(size_clamp(size_plus(t, INT64_MIN), N(-1), size_plus(t, -1)), "-1");
    assert_size(size_less(N(INT64_MIN), t), "1");
    assert_size(size_equal(t, N(INT64_MIN)), "0");
    assert_size(size_divide_up(t, N(INT64_MAX)), "-((-t) / 9223372036854775807)");
    assert_true(area->highest == INT64_MAX && over(area, 1000)->highest == INT64_MAX);
}

static int64_t seven(const Symbol *symbol, void *context) {
    (void)symbol, (void)context;
    return 7;
}

static void shared_parts_cost_nothing(void **state) {
    (void)state;
    Size t = dimension("t"), size = symbol_new("n", SYMBOL_RUNNING, NULL, t)->size;
    int64_t expected = 7;
    for (int i = 0; i < 100; i++) {
        size = size_add(over(size_plus(size_times(size, 2), 2), 3), over(size_add(size, t), 5));
        expected = (2 * expected + 2) / 3 + (expected + 7) / 5;
    }
    Map replacements = {0};
    map_put_pointer(&replacements, size_as_symbol(t), N(7));
    assert_int_equal(size_evaluate(size_substitute(size, &replacements), seven, NULL), expected);
    assert_true(size_evaluate(size_upper_bound(size), seven, NULL) >= expected);
    assert_true(strlen(size_text(size)) < 10000);
}

/* ---- Random expressions, each with its value at a number of points ---- */

enum { SYMBOLS = 5, POINTS = 48, POOL = 24 };

typedef struct Sample {
    Size size;
    int64_t values[POINTS];
} Sample;

static uint64_t seed = 1;
static int64_t between(int64_t low, int64_t high) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((seed >> 33) % (uint64_t)(high - low + 1));
}

static Sample pool[POOL];

static int64_t symbol_at(const Symbol *symbol, void *point) {
    int i = 0;
    while (pool[i].size != symbol->size)
        i++;
    return pool[i].values[*(int *)point];
}

static void make_symbols(void) {
    Size t = pool[0].size = dimension("t");
    pool[1].size = symbol_new("b", SYMBOL_DIMENSION, N(1), NULL)->size;
    pool[2].size = symbol_new("p", SYMBOL_PLANNED, NULL, NULL)->size;
    pool[3].size = symbol_new("i", SYMBOL_RUNNING, NULL, t)->size;
    pool[4].size = symbol_new("j", SYMBOL_RUNNING, N(-2), size_subtract(t, pool[3].size))->size;
    for (int point = 0; point < POINTS; point++) {
        int64_t length = pool[0].values[point] = between(0, point);
        pool[1].values[point] = between(1, 2 + point / 8);
        pool[2].values[point] = between(-9, 9);
        pool[3].values[point] = between(0, length);
        pool[4].values[point] = between(-2, length - pool[3].values[point]);
    }
}

static Sample random_operand(int count, bool is_constant) {
    if (!is_constant)
        return pool[between(0, count - 1)];
    Sample sample = {N(between(-3, 8))};
    for (int point = 0; point < POINTS; point++)
        sample.values[point] = sample.size->constant;
    return sample;
}

static int64_t rounded_down(int64_t a, int64_t b) { return b ? (a - (a % b + b) % b) / b : 0; }

static int64_t compute(int operation, int64_t a, int64_t b, int64_t c) {
    const int64_t results[] = {a + b,
                               a - b,
                               a * b,
                               rounded_down(a, b),
                               -rounded_down(-a, b),
                               a - b * rounded_down(a, b),
                               a < b ? a : b,
                               a > b ? a : b,
                               a == b,
                               a < b,
                               a <= b,
                               a && b,
                               a || b,
                               a ? b : c};
    return results[operation];
}

/* False where the values grow large, or are 0 / 0, which may have been cancelled. */
static bool random_sample(int count, Sample *sample) {
    static Size (*const operations[])(Size, Size) = {
        size_add, size_subtract, size_multiply, size_divide,  size_divide_up, size_modulo, size_min,
        size_max, size_equal,    size_less,     size_at_most, size_and,       size_or};
    int operation = (int)between(0, COUNT_OF(operations));
    Sample a = random_operand(count, !between(0, 7)), b = random_operand(count, between(0, 1));
    Sample c = random_operand(count, between(0, 1));
    for (int point = 0; point < POINTS; point++) {
        int64_t value = sample->values[point] = compute(operation, a.values[point], b.values[point], c.values[point]);
        bool divides = operation == 3 || operation == 4;
        if (value > 9999 || value < -9999 || (divides && !a.values[point] && !b.values[point]))
            return false;
    }
    sample->size =
        operation < COUNT_OF(operations) ? operations[operation](a.size, b.size) : size_select(a.size, b.size, c.size);
    return true;
}

static void check_sample(const Sample *sample) {
    Size size = sample->size, upper = size_upper_bound(size), lower = size_lower_bound(size);
    assert_false(upper->running || lower->running);
    for (int point = 0; point < POINTS; point++) {
        int64_t value = sample->values[point];
        if (size_evaluate(size, symbol_at, &point) != value || value < size->lowest || value > size->highest)
            fail_msg("%s should be %d at point %d", size_text(size), (int)value, point);
        if (size_evaluate(upper, symbol_at, &point) < value || size_evaluate(lower, symbol_at, &point) > value)
            fail_msg("%s is not within %s and %s", size_text(size), size_text(lower), size_text(upper));
    }
    int point = (int)between(0, POINTS - 1);
    Map replacements = {0};
    for (int i = SYMBOLS - 1; i >= 0; i--) {
        map_put_pointer(&replacements, size_as_symbol(pool[i].size), N(pool[i].values[point]));
        Size substituted = size_substitute(size, &replacements);
        assert_false(size_mentions(substituted, size_as_symbol(pool[i].size)));
        assert_int_equal(size_evaluate(substituted, symbol_at, &point), sample->values[point]);
    }
}

static void random_expressions_keep_their_values(void **state) {
    (void)state;
    for (int round = 0; round < 1500; round++) {
        make_symbols();
        for (int count = SYMBOLS; count < POOL;)
            if (random_sample(count, &pool[count]))
                check_sample(&pool[count++]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(divisions_simplify),
        cmocka_unit_test(the_prover_decides),
        cmocka_unit_test(extreme_constants_do_not_overflow),
        cmocka_unit_test(shared_parts_cost_nothing),
        cmocka_unit_test(random_expressions_keep_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
