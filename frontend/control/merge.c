/* Joining the results of two arms in one `if`.
 *
 * The IR's `if` yields tensors of one type, or of sizes that its condition selects when `plan` can compute that. Any
 * other size that differs is padded to a bound in the arms and yielded too, and the result is cut back to it. */
#include "frontend/control/control.h"

typedef struct Merge {
    Call *call;
    Value *condition;
    Size planned; /* the condition as a size that `plan` knows, once a result has needed that */
    Region *outer, *regions[2];
    Values yields[2];
} Merge;

/* How to get one tensor once the `if` is built. */
typedef struct Joined {
    Value *ready; /* or else it is result `index`, followed by the sizes of its padded axes */
    int index;
    Axes padded;
} Joined;

typedef LIST(Joined) JoinedList;

bool arms_can_merge(const Arm arms[2]) {
    if (arms[0].results.count != arms[1].results.count)
        return false;
    FOR_EACH(no, arms[0].results) {
        Item yes = arms[1].results.items[no_index];
        if (no.kind != yes.kind || (no.kind == ITEM_TENSOR && no.value->shape.rank != yes.value->shape.rank))
            return false;
    }
    return true;
}

static Size planned_condition(Merge *merge) {
    Builder *b = merge->call->b;
    b->region = merge->outer;
    Size size = merge->planned ? merge->planned : measure_truth(b, merge->condition, false);
    merge->planned = size && !size->running ? size : NULL;
    return merge->planned;
}

static bool either_is_local(const Merge *merge, Size no, Size yes) {
    return size_is_local(no, merge->regions[0], NULL) || size_is_local(yes, merge->regions[1], NULL);
}

/* Sizes stay sizes, so that shapes can be made of them afterwards. NULL if these are not. */
static Value *select_sizes(Merge *merge, Value *const pair[2]) {
    const Size *no = value_sizes(pair[0]), *yes = value_sizes(pair[1]);
    if (!no || !yes || dtype_is_float(pair[0]->dtype) || !shape_equal(pair[0]->shape, pair[1]->shape))
        return NULL;
    Size condition = literal_scalar(merge->condition) ? literal_scalar(merge->condition) : planned_condition(merge);
    Sizes chosen = {0};
    for (int i = 0; i < shape_count(pair[0]->shape)->constant; i++) {
        if (!condition || either_is_local(merge, no[i], yes[i]))
            return NULL;
        PUSH(chosen, size_select(condition, yes[i], no[i]));
    }
    return literal_sizes(pair[0]->dtype, pair[0]->shape, chosen.items);
}

static Joined join_tensors(Merge *merge, Value *no, Value *yes) {
    Builder *b = merge->call->b;
    Value *const pair[2] = {no, yes};
    if (no->dtype != yes->dtype || no->shape.rank != yes->shape.rank)
        refuse(merge->call, "the branches give %s and %s for one result", value_type_text(yes), value_type_text(no));
    Joined joined = {no == yes ? no : select_sizes(merge, pair), merge->yields[0].count};
    if (joined.ready)
        return joined;
    for (int arm = 0; arm < 2; arm++)
        PUSH(merge->yields[arm], pair[arm]);
    for (int axis = 0; axis < no->shape.rank; axis++) {
        Size first = no->shape.dims[axis], second = yes->shape.dims[axis];
        if (first == second || (!either_is_local(merge, first, second) && planned_condition(merge)))
            continue;
        joined.padded |= AXIS(axis);
        Size bound = size_max(size_upper_bound(first), size_upper_bound(second));
        for (int arm = 0; arm < 2; arm++) {
            b->region = merge->regions[arm];
            Value **yield = &merge->yields[arm].items[joined.index];
            *yield = pad_to(b, *yield, axis, bound);
            PUSH(merge->yields[arm], literal_size(pair[arm]->shape.dims[axis]));
        }
    }
    return joined;
}

/* Lists of one length are joined element by element, and other sequences as stacks. */
static void align_sequences(Merge *merge, Item pair[2]) {
    Builder *b = merge->call->b;
    note_read(pair[0]);
    note_read(pair[1]);
    if (!pair[0].value && !pair[1].value && pair[0].list.count == pair[1].list.count)
        return;
    for (int arm = 0; arm < 2; arm++) {
        b->region = merge->regions[arm];
        pair[arm] = stacked_sequence(merge->call, pair[arm]);
    }
    for (int arm = 0; arm < 2; arm++) {
        if (pair[arm].value)
            continue;
        Shape shape = shape_with(pair[!arm].value->shape, 0, size_of(0));
        for (int axis = 1; axis < shape.rank; axis++)
            if (size_is_local(shape.dims[axis], merge->regions[!arm], NULL))
                shape.dims[axis] = size_of(0);
        b->region = merge->regions[arm];
        pair[arm].value = build_fill(b, pair[!arm].value->dtype, shape, 0);
    }
}

/* Returns the item with the form of the result. Its values are replaced once the `if` is built. */
static Item join_items(Merge *merge, Item no, Item yes, JoinedList *joined) {
    Item pair[2] = {no, yes};
    bool same = same_item(no, yes);
    if (!same && no.kind == ITEM_SEQUENCE)
        align_sequences(merge, pair);
    if (pair[0].value)
        PUSH(*joined, join_tensors(merge, pair[0].value, pair[1].value));
    FOR_EACH(element, pair[0].list)
        PUSH(*joined, join_tensors(merge, element, pair[1].list.items[element_index]));
    pair[0].half |= yes.half;
    pair[0].read = same ? no.read : NULL;
    return pair[0];
}

static Value *joined_value(Builder *b, Joined joined, Values results) {
    if (joined.ready)
        return joined.ready;
    Value *value = results.items[joined.index];
    for (int axis = 0, next = joined.index + 1; axis < value->shape.rank; axis++) {
        if (!(joined.padded & AXIS(axis)))
            continue;
        Size size = build_measure(b, results.items[next++], size_of(0), value->shape.dims[axis])[0];
        value = build_slice(b, value, axis, size_of(0), size);
    }
    return value;
}

Items merge_arms(Call *call, Value *condition, Arm arms[2]) {
    Builder *b = call->b;
    Merge merge = {call, condition, .outer = b->region, .regions = {arms[0].region, arms[1].region}};
    JoinedList joined = {0};
    Items forms = {0}, items = {0};
    FOR_EACH(no, arms[0].results)
        PUSH(forms, join_items(&merge, no, arms[1].results.items[no_index], &joined));
    for (int arm = 0; arm < 2; arm++) {
        b->region = merge.regions[arm];
        build_end(b, merge.yields[arm]);
    }
    if (merge.planned)
        condition = literal_sizes(DTYPE_BOOL, SCALAR_SHAPE, &merge.planned);
    Values results = merge.yields[0].count ? build_if(b, condition, merge.regions[1], merge.regions[0]) : (Values){0};
    Values values = {0};
    FOR_EACH(part, joined)
        PUSH(values, joined_value(b, part, results));
    Value **next = values.items;
    FOR_EACH(item, forms) {
        item.value = item.value ? *next++ : NULL;
        item.list = (Values){next, item.list.count, item.list.count};
        next += item.list.count;
        PUSH(items, item);
    }
    return items;
}
