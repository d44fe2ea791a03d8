/* Tensors: conversions, strided views, and interning. Expected numbers are NumPy's. */
#include "ir/elements.h"
#include "ir/graph.h"

#include <math.h>
#include <setjmp.h>

#include <cmocka.h>

static Tensor *counting(int rank, const int64_t *dims) {
    Tensor *tensor = tensor_new(DTYPE_F32, rank, dims);
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        tensor_set_integer(tensor, i, i);
    return tensor;
}

static void test_halves(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++)
        if ((bits & 0x7FFF) <= 0x7C00)
            assert_int_equal(half_from_double(half_to_float((uint16_t)bits)), bits);
    assert_true(half_to_float(0x3555) == 0.333251953125F);
    assert_int_equal(half_from_double(2049), 0x6800); /* ties go to even */
    assert_int_equal(half_from_double(2051), 0x6802);
    assert_int_equal(half_from_double(65519), 0x7BFF);
    assert_int_equal(half_from_double(65520), 0x7C00);
    assert_int_equal(half_from_double(0x1p-25), 0);
    assert_int_equal(half_from_double(0x1.8p-25), 1);
    assert_true(isnan(half_to_float(half_from_double(NAN))));
}

static void test_conversions(void **state) {
    (void)state;
    assert_int_equal(tensor_integer(literal_real(DTYPE_I8, 300.7)->tensor, 0), 127);
    assert_int_equal(tensor_integer(literal_real(DTYPE_U8, -3)->tensor, 0), 0);
    assert_int_equal(tensor_integer(literal_real(DTYPE_I32, -2.9)->tensor, 0), -2);
    assert_int_equal(tensor_integer(literal_real(DTYPE_I64, 1e30)->tensor, 0), INT64_MAX);
    assert_int_equal(tensor_integer(literal_real(DTYPE_I64, NAN)->tensor, 0), 0);
    assert_int_equal(tensor_integer(literal_integer(DTYPE_I8, 300)->tensor, 0), 44);
    assert_int_equal(tensor_integer(literal_integer(DTYPE_BOOL, 256)->tensor, 0), 1);
    assert_true(tensor_real(literal_integer(DTYPE_U64, -1)->tensor, 0) == 0x1p64);
}

static void test_reshape_of_views(void **state) {
    (void)state;
    Tensor swapped = tensor_transpose(counting(3, (int64_t[]){2, 3, 4}), (int[]){2, 0, 1}), view;
    assert_true(tensor_reshape(&swapped, 4, (int64_t[]){2, 2, 1, 6}, &view));
    assert_ptr_equal(view.data, swapped.data);
    for (int i = 0; i < 24; i++)
        assert_int_equal(tensor_integer(&view, i), i % 6 * 4 + i / 6);
    assert_false(tensor_reshape(&swapped, 2, (int64_t[]){8, 3}, &view));
    assert_false(tensor_reshape(&swapped, 1, (int64_t[]){24}, &view));
}

static void test_long_runs_backwards(void **state) {
    (void)state;
    Tensor flipped = tensor_slice(counting(2, (int64_t[]){3, 1000}), 1, 999, 334, -3);
    const Tensor *dense = tensor_dense(&flipped);
    for (int i = 0; i < 3 * 334; i++)
        assert_int_equal(((const float *)dense->data)[i], i / 334 * 1000 + 999 - i % 334 * 3);
    assert_int_equal(tensor_hash(dense), tensor_hash(&flipped));
}

static void test_interning(void **state) {
    (void)state;
    Tensor *first = counting(2, (int64_t[]){100, 300}), swapped = tensor_transpose(first, (int[]){1, 0});
    assert_ptr_equal(literal_tensor(&swapped)->tensor->data, first->data);
    assert_ptr_equal(literal_tensor(tensor_dense(&swapped)), literal_tensor(&swapped));
    /* Samples miss most of these differences. */
    for (int i = 1; i < 20; i++) {
        Tensor *near = counting(2, first->dims), *again = counting(2, first->dims);
        tensor_set_real(near, i, -1);
        tensor_set_real(again, i, -1);
        assert_ptr_not_equal(literal_tensor(first), literal_tensor(near));
        assert_ptr_equal(literal_tensor(again)->tensor->data, near->data);
    }
    assert_ptr_not_equal(literal_real(DTYPE_F32, 0.0), literal_real(DTYPE_F32, -0.0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_halves),           cmocka_unit_test(test_conversions),
        cmocka_unit_test(test_reshape_of_views), cmocka_unit_test(test_long_runs_backwards),
        cmocka_unit_test(test_interning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
