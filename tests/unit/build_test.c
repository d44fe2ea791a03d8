/* What the builder folds and what it must not, and the rewriter's handling of symbols. */
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "support/diagnostics.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static Builder builder, *const b = &builder;
static Size batch, frames;
static Value *x; /* f32[batch, frames, 8] */

static Value *add_input(DType dtype, Shape shape) {
    PUSH(b->graph->input_names, format("x%d", b->graph->input_names.count));
    return region_add_parameter(b->graph->body, dtype, shape);
}

static int set_up(void **state) {
    (void)state;
    builder = builder_for(graph_new());
    batch = graph_new_symbol(b->graph, "batch", SYMBOL_DIMENSION, NULL, NULL)->size;
    frames = graph_new_symbol(b->graph, "frames", SYMBOL_DIMENSION, NULL, NULL)->size;
    x = add_input(DTYPE_F32, SHAPE(batch, frames, size_of(8)));
    return 0;
}

static Graph *finish(Value *output) {
    PUSH(b->graph->output_names, "y");
    build_end(b, VALUES(output));
    graph_prune(b->graph);
    graph_verify(b->graph, "the test");
    return b->graph;
}

static int64_t same_number(const Symbol *symbol, void *number) {
    (void)symbol;
    return *(int64_t *)number;
}

static int64_t value_at(const Value *literal, int64_t number) {
    assert_non_null(value_sizes(literal));
    return size_evaluate(*value_sizes(literal), same_number, &number);
}

static void test_weights_are_not_copied(void **state) {
    (void)state;
    Tensor *weights = tensor_new(DTYPE_F32, 2, (int64_t[]){400, 300});
    for (int64_t i = 0; i < tensor_count(weights); i++)
        tensor_set_integer(weights, i, i);
    Value *gates = build_reshape(b, build_move_axis(b, literal_tensor(weights), 0, 1),
                                 SHAPE(size_of(300), size_of(4), size_of(100)));
    Value *gate = build_pick(b, gates, 1, size_of(2));
    assert_ptr_equal(gate->tensor->data, (float *)weights->data + 60000);
    assert_int_equal(tensor_integer(gate->tensor, 101), 201 * 300 + 1);
    assert_int_equal(b->region->nodes.count, 0);
}

static void test_what_does_not_fold(void **state) {
    (void)state;
    Value *row = build_iota(b, size_of(2000));
    assert_non_null(value_constant(row));
    assert_non_null(value_made_by(build_binary(b, OP_ADD, row, build_unsqueeze(b, row, 1)), OP_ADD));
    Value *ok = build_with_number(b, OP_LESS, row, 1999);
    assert_non_null(value_made_by(build_expect(b, row, ok, STATUS_VALUE, "too large", NULL, NULL), OP_EXPECT));
    for (int64_t length = 10; length <= 1000000000; length *= 100000000) {
        Loop loop = {.attributes = {.length = size_of(length)}, .initial = VALUES(literal_size(size_of(0)))};
        build_loop_begin(b, &loop);
        Value *sum = build_binary(b, OP_ADD, loop.states.items[0], literal_size(loop.position));
        Value *total = build_loop_end(b, &loop, VALUES(sum), (Values){0}).items[0];
        assert_true(length == 10 ? value_is_all(total, 45) : total->node != NULL);
    }
}

static void test_shape_chains_vanish(void **state) {
    (void)state;
    Value *shape = literal_sizes(DTYPE_I64, SHAPE(size_of(3)), x->shape.dims);
    Value *rows =
        build_reduce(b, build_gather(b, shape, literal_integers(2, (int64_t[]){1, 0}), 0), AXIS(0), FOLD_PRODUCT);
    Value *target =
        build_concat(b, VALUES(build_cast(b, rows, DTYPE_I32), build_fill(b, DTYPE_I32, SHAPE(size_of(1)), 8)), 0);
    assert_ptr_equal(value_sizes(target)[0], size_multiply(batch, frames));
    assert_ptr_equal(value_sizes(target)[1], size_of(8));
    assert_int_equal(b->region->nodes.count, 0);
}

static void test_arithmetic_on_sizes(void **state) {
    (void)state;
    Value *shifted = literal_size(size_plus(frames, -10)), *real = build_cast(b, shifted, DTYPE_F32);
    Value *quotient = build_with_number(b, OP_DIV, shifted, -3), *rest = build_with_number(b, OP_REM, shifted, 3);
    Value *third = build_with_number(b, OP_DIV, real, 3);
    Value *down = build_unary(b, OP_FLOOR, build_with_number(b, OP_ADD, third, 1)),
          *cut = build_cast(b, third, DTYPE_I64);
    Value *up = build_unary(b, OP_CEIL, build_with_number(b, OP_MUL, real, 0.25));
    for (int64_t n = -10; n < 20; n++) {
        assert_int_equal(value_at(quotient, n + 10), n / -3);
        assert_int_equal(value_at(rest, n + 10), n % 3);
        assert_int_equal(value_at(down, n + 10), (n + 30) / 3 - 9);
        assert_int_equal(value_at(cut, n + 10), n / 3);
        assert_int_equal(value_at(up, n + 10), (n + 43) / 4 - 10);
    }
    /* Neither is exact in floats, and a u8 wraps. */
    assert_null(value_sizes(build_unary(b, OP_FLOOR, build_with_number(b, OP_MUL, third, 3))));
    assert_null(value_sizes(build_unary(b, OP_FLOOR, build_with_number(b, OP_MUL, real, 0.1))));
    assert_null(value_sizes(build_cast(b, build_cast(b, shifted, DTYPE_U8), DTYPE_I64)));
}

static void test_gathers_become_slices(void **state) {
    (void)state;
    assert_non_null(value_made_by(build_gather(b, x, literal_integers(3, (int64_t[]){7, 4, 1}), 2), OP_SLICE));
    assert_non_null(value_made_by(build_gather(b, x, literal_integers(3, (int64_t[]){2, 5, 8}), 2), OP_GATHER));
    assert_non_null(value_made_by(build_gather(b, x, literal_size(size_of(0)), 1), OP_GATHER));
    build_check(b, size_less(size_of(0), frames), STATUS_SHAPE, "no frames", (Sizes){0});
    assert_non_null(value_made_by(build_gather(b, x, literal_size(size_plus(frames, -1)), 1), OP_RESHAPE));
}

static void test_broadcasts_come_last(void **state) {
    (void)state;
    Value *row = add_input(DTYPE_F32, SHAPE(size_of(8)));
    Value *wide = build_unary(b, OP_EXP, build_broadcast(b, row, x->shape));
    assert_non_null(value_made_by(wide, OP_BROADCAST));
    Value *sum = build_binary(b, OP_ADD, x, wide);
    assert_true(size_is(shape_count(sum->node->operands.items[1]->shape), 8));
}

static void test_equal_nodes_merge_in_scope(void **state) {
    (void)state;
    Value *outer = build_unary(b, OP_EXP, x);
    build_begin(b);
    assert_ptr_equal(build_unary(b, OP_EXP, x), outer);
    Value *inner = build_unary(b, OP_TANH, x);
    build_end(b, VALUES(inner));
    assert_ptr_not_equal(build_unary(b, OP_TANH, x), inner);
}

static void test_measures(void **state) {
    (void)state;
    Value *count = add_input(DTYPE_I32, SCALAR_SHAPE), *lengths = add_input(DTYPE_I64, SHAPE(batch));
    build_begin(b);
    Size planned = *build_measure(b, build_with_number(b, OP_MUL, count, 2), NULL, NULL);
    assert_int_equal(size_as_symbol(planned)->kind, SYMBOL_PLANNED);
    build_end(b, (Values){0});
    Value *longest = build_reduce(b, lengths, AXIS(0), FOLD_MAX);
    assert_null(build_measure(b, longest, NULL, NULL));
    Size running = *build_measure(b, longest, NULL, frames);
    assert_ptr_equal(*build_measure(b, longest, NULL, frames), running);
    assert_ptr_equal(size_upper_bound(running), frames);
    build_measure(b, longest, NULL, batch); /* unused, so pruned */
    const Graph *graph = finish(build_iota(b, size_add(running, size_max(planned, size_of(0)))));
    int measures = 0;
    FOR_EACH(node, graph->body->nodes)
        measures += node->op == OP_MEASURE;
    assert_int_equal(measures, 2);
}

static void add_mismatch(void *argument) { build_binary(b, OP_ADD, x, argument); }

static void test_errors_name_the_node(void **state) {
    (void)state;
    b->origin = &(Origin){"sum\n", "Add"};
    assert_string_equal(attempt(add_mismatch, add_input(DTYPE_F32, SHAPE(size_of(3)))),
                        "node 'sum\\x0a' (Add): the shapes [batch, frames, 8] and [3] do not broadcast");
    assert_non_null(strstr(attempt(add_mismatch, literal_integer(DTYPE_I64, 1)), "the element types differ"));
}

static bool copy_twice(Rewriter *r, Node *node, Values operands) {
    if (node->op != OP_RECURRENCE)
        return false;
    Value *first = rewrite_copy(r, node, operands).items[0], *second = rewrite_copy(r, node, operands).items[0];
    return rewrite_replace(r, node->results.items[0], build_binary(&r->builder, OP_ADD, first, second));
}

static void test_symbols_follow_a_rewrite(void **state) {
    (void)state;
    Loop loop = {.attributes = {.length = frames}, .initial = VALUES(literal_size(batch))};
    build_loop_begin(b, &loop);
    Value *sum = build_binary(b, OP_ADD, loop.states.items[0], literal_size(loop.position));
    const Graph *old = finish(build_loop_end(b, &loop, VALUES(sum), (Values){0}).items[0]);
    Rewriter r = rewriter_for(old, copy_twice, NULL);
    map_put_pointer(&r.symbols, size_as_symbol(frames), size_of(5));
    const Graph *graph = rewrite_body(&r, old);
    graph_verify(graph, "the rewrite");
    assert_ptr_equal(graph->body->nodes.items[0]->attributes.symbol->highest, size_of(4));
    const Tensor *input = tensor_new(DTYPE_F32, 3, (int64_t[]){3, 5, 8});
    assert_int_equal(tensor_integer(evaluate_graph(graph, (Tensors){&input, 1}, NULL, NULL).outputs.items[0], 0), 26);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_weights_are_not_copied),     TEST(test_what_does_not_fold),
        TEST(test_shape_chains_vanish),        TEST(test_arithmetic_on_sizes),
        TEST(test_gathers_become_slices),      TEST(test_broadcasts_come_last),
        TEST(test_equal_nodes_merge_in_scope), TEST(test_measures),
        TEST(test_errors_name_the_node),       TEST(test_symbols_follow_a_rewrite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
