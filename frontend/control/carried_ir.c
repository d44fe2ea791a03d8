/* The IR that carries a Loop's values, each in its form: into the recurrence, through a step, and out again. */
#include "frontend/control/carried.h"

static Size progressed(Size first, Progression progression, Size position) {
    return size_add(first, size_multiply(position, progression.stride));
}

static Value *counter_at(const Carried *carried, Size position) {
    const Value *initial = carried->initial.value;
    Sizes sizes = {0};
    FOR_EACH(element, carried->elements)
        PUSH(sizes, progressed(value_sizes(initial)[element_index], element, position));
    return sizes.count ? literal_sizes(initial->dtype, initial->shape, sizes.items) : carried->initial.value;
}

static bool changes_shape(const Carried *carried) {
    for (int axis = 0; axis < carried->initial.value->shape.rank; axis++)
        if (carried->extents[axis].growth.stride != size_of(0))
            return true;
    return false;
}

static Size capacity(const Round *round, const Carried *carried) {
    Shape shape = carried->initial.value->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Extent extent = carried->extents[axis];
        Size first = shape.dims[axis];
        if (!extent.growth.stride)
            shape.dims[axis] = extent.bound;
        else if (!size_is(extent.growth.stride, 0))
            shape.dims[axis] =
                size_upper_bound(size_max(first, progressed(first, extent.growth, round->loop.attributes.length)));
    }
    return shape_count(shape);
}

static void pack_state(const Round *round, const Carried *carried, Value *value, Values *states) {
    Builder *b = round->call->b;
    if (!changes_shape(carried)) {
        PUSH(*states, build_conform(b, value, carried->initial.value->shape, carried->name));
        return;
    }
    PUSH(*states, pad_to(b, build_reshape(b, value, SHAPE(shape_count(value->shape))), 0, capacity(round, carried)));
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (!carried->extents[axis].growth.stride)
            PUSH(*states, literal_size(value->shape.dims[axis]));
}

static Value *unpack_state(const Round *round, const Carried *carried, Values states, Size position) {
    Builder *b = round->call->b;
    Value **state = &states.items[carried->first_state], *flat = *state;
    if (!changes_shape(carried))
        return flat;
    Shape shape = carried->initial.value->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Extent extent = carried->extents[axis];
        shape.dims[axis] = extent.growth.stride ? progressed(shape.dims[axis], extent.growth, position)
                                                : build_measure(b, *++state, size_of(0), extent.bound)[0];
    }
    return build_reshape(b, build_slice(b, flat, 0, size_of(0), shape_count(shape)), shape);
}

void carried_enter(Round *round, Carried *carried) {
    carried->first_state = round->loop.initial.count;
    if (carried->form == FORM_STATE)
        pack_state(round, carried, carried->initial.value, &round->loop.initial);
}

Item carried_read(Round *round, Carried *carried) {
    Item item = carried->initial;
    carried->read = false;
    if (carried->form == FORM_COUNTER)
        item.value = counter_at(carried, round->loop.position);
    if (carried->form == FORM_COLLECTED)
        item.read = &carried->read;
    if (carried->form == FORM_STATE) {
        item.value = unpack_state(round, carried, round->loop.states, round->loop.position);
        for (int axis = 0; axis < item.value->shape.rank; axis++) {
            const Symbol *measured = size_as_symbol(item.value->shape.dims[axis]);
            if (measured && !carried->extents[axis].growth.stride)
                map_put_pointer(&round->first, measured, carried->initial.value->shape.dims[axis]);
        }
    }
    return carried->current = item;
}

/* Requires the sizes that the guesses give the next position. */
static Value *conform_next(const Round *round, const Carried *carried, Value *next) {
    for (int axis = 0; axis < next->shape.rank; axis++) {
        Size stride = carried->extents[axis].growth.stride, now = carried->current.value->shape.dims[axis];
        if (stride)
            next = build_conform_axis(round->call->b, next, axis, size_add(now, stride),
                                      format("axis %d of %s after a step", axis, carried->name));
        else
            build_check(round->call->b, size_at_most(next->shape.dims[axis], carried->extents[axis].bound),
                        STATUS_LIMIT, format("%s has outgrown the room of " SHOWN_0 " on axis %d", carried->name, axis),
                        SIZES(carried->extents[axis].bound));
    }
    return next;
}

/* Yields an element that changes size along one axis, padded, and that size. Returns false for any other. */
static bool yield_ragged(Round *round, Carried *carried, Value *element) {
    Builder *b = round->call->b;
    int axis = -1;
    for (int i = 0; i < element->shape.rank; i++) {
        if (!size_is_local(element->shape.dims[i], b->region, round->loop.attributes.symbol))
            continue;
        if (axis >= 0)
            return false;
        axis = i;
    }
    if (axis < 0)
        return false;
    carried->ragged_axis = axis + 1;
    PUSH(round->outputs, pad_to(b, element, axis, size_max(size_upper_bound(element->shape.dims[axis]), size_of(0))));
    PUSH(round->outputs, literal_size(element->shape.dims[axis]));
    return true;
}

/* A state that only gains a piece at one end is also the join of those pieces, so they become an output. Unless the
 * step reads the state, nothing then uses it, and the copying of it on each trip is pruned. */
static void yield_extension(Round *round, Carried *carried, const Value *next) {
    const Node *concat = value_made_by(next, OP_CONCAT);
    const Value *now = carried->current.value;
    if (!concat || concat->operands.count != 2)
        return;
    Value *first = concat->operands.items[0], *second = concat->operands.items[1];
    Value *piece = first == now ? second : first;
    if (first != now && second != now)
        return;
    for (int axis = 0; axis < now->shape.rank; axis++)
        if (carried->extents[axis].growth.stride !=
            (axis == concat->attributes.axis ? piece->shape.dims[axis] : size_of(0)))
            return;
    carried->extension = concat;
    carried->first_output = round->outputs.count;
    PUSH(round->outputs, piece);
}

static Value *extended_value(const Round *round, const Carried *carried, Values results, Size trips) {
    Builder *b = round->call->b;
    int axis = carried->extension->attributes.axis;
    bool at_end = carried->extension->operands.items[0] == carried->current.value;
    Value *pieces =
        build_slice(b, results.items[round->loop.initial.count + carried->first_output], 0, size_of(0), trips);
    Value *added =
        join_stack(round->call, (Item){ITEM_SEQUENCE, .value = at_end ? pieces : build_flip(b, pieces, 0)}, axis);
    Value *initial = carried->initial.value;
    return build_concat(b, at_end ? VALUES(initial, added) : VALUES(added, initial), axis);
}

void carried_yield(Round *round, Carried *carried, Item next) {
    if (carried->form == FORM_STATE) {
        Value *state = conform_next(round, carried, next_state(round, carried, next));
        pack_state(round, carried, state, &round->next_states);
        yield_extension(round, carried, state);
    }
    if (carried->form != FORM_COLLECTED)
        return;
    carried->first_output = round->outputs.count;
    carried->output_count = appended_count(carried, next);
    carried->current.half = next.half;
    if (carried->output_count == 1 && next.list.count == 1 && !next.value &&
        yield_ragged(round, carried, LAST(next.list)))
        return;
    for (int i = carried->initial.list.count; i < next.list.count; i++) {
        Value *element = next.list.items[i];
        Value *steady =
            steady_output(round->call, &round->loop, &round->first, element, format("an element of %s", carried->name));
        if (steady != element && size_is_constant(round->loop.attributes.length))
            fail_unfit(round, carried, "is a sequence whose elements differ in shape");
        PUSH(round->outputs, steady);
    }
}

/* The initial elements, then those of each step in turn. */
static Item collected_sequence(const Round *round, const Carried *carried, Values results, Size trips) {
    Builder *b = round->call->b;
    Value **outputs = &results.items[round->loop.initial.count + carried->first_output];
    Item item = sequence_item(outputs[0]->dtype, carried->current.half);
    if (carried->ragged_axis) {
        item.value = build_slice(b, outputs[0], 0, size_of(0), trips);
        item.sizes = build_slice(b, outputs[1], 0, size_of(0), trips);
        item.ragged_axis = carried->ragged_axis;
        return item;
    }
    Values parts = {0};
    for (int i = 0; i < carried->output_count; i++)
        PUSH(parts, build_unsqueeze(b, build_slice(b, outputs[i], 0, size_of(0), trips), 1));
    Value *steps = build_concat(b, parts, 1), *before = sequence_stack(round->call, carried->initial);
    Shape shape = shape_with(shape_remove(steps->shape, 0), 0, size_times(trips, parts.count));
    item.value = build_reshape(b, steps, shape);
    if (before)
        item.value = build_concat(b, VALUES(before, item.value), 0);
    return item;
}

Item carried_result(Round *round, const Carried *carried, Values results, Size trips) {
    Item item = carried->initial;
    if (carried->form == FORM_COUNTER)
        item.value = counter_at(carried, trips);
    if (carried->form == FORM_STATE)
        item.value = carried->extension ? extended_value(round, carried, results, trips)
                                        : unpack_state(round, carried, results, trips);
    if (carried->form == FORM_COLLECTED && carried->output_count)
        return collected_sequence(round, carried, results, trips);
    return item;
}
