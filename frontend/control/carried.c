/* The forms of a Loop's carried values. carried.h gives the method. */
#include "frontend/control/carried.h"

enum { MAX_GUESSES = 2, MAX_REVISIONS = 5 };

static _Noreturn void fail_unfit(Round *round, const Carried *carried, const char *reason) {
    importer_of(round->call)->unsupported = true;
    build_fail(round->call->b, "%s %s. That needs a small, fixed number of trips", carried->name, reason);
}

static void become_state(Carried *carried) {
    carried->form = FORM_STATE;
    for (int axis = 0; axis < MAX_RANK; axis++)
        carried->extents[axis] = (Extent){{size_of(0)}};
}

Carried *carried_new(const char *name, Item initial, const Carried *earlier) {
    Carried *carried = duplicate(&(Carried){name, initial}, sizeof(Carried));
    note_read(initial);
    carried->initial.read = NULL;
    become_state(carried);
    if (initial.kind != ITEM_TENSOR) {
        carried->form = initial.kind == ITEM_SEQUENCE ? FORM_COLLECTED : FORM_INVARIANT;
        return carried;
    }
    bool counts = !dtype_is_float(initial.value->dtype) && value_sizes(initial.value);
    if (!counts || (earlier && earlier->has_varied)) {
        carried->form = earlier && earlier->form == FORM_INVARIANT ? FORM_INVARIANT : FORM_STATE;
        carried->has_varied = earlier && earlier->has_varied;
        return carried;
    }
    carried->form = FORM_COUNTER;
    for (int i = 0; i < shape_count(initial.value->shape)->constant; i++) {
        Size stride = earlier && i < earlier->elements.count ? earlier->elements.items[i].stride : NULL;
        PUSH(carried->elements, (Progression){stride && size_is_constant(stride) ? stride : size_of(0)});
    }
    return carried;
}

static Size progressed(Size first, Progression progression, Size position) {
    return size_add(first, size_multiply(position, progression.stride));
}

static bool progression_holds(const Round *round, Progression *progression, Size now, Size next) {
    if (size_is(size_equal(size_add(now, progression->stride), next), 1))
        return true;
    Size stride = size_subtract(next, now);
    bool local = size_is_local(stride, round->call->b->region, round->loop.attributes.symbol);
    progression->stride = local || ++progression->guesses > MAX_GUESSES ? NULL : stride;
    return false;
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

static bool counter_holds(const Round *round, Carried *carried, const Value *next) {
    const Value *now = carried->current.value;
    const Size *sizes = shape_equal(next->shape, now->shape) ? value_sizes(next) : NULL;
    bool holds = true, possible = sizes;
    for (int i = 0; possible && i < carried->elements.count; i++) {
        Progression *element = &carried->elements.items[i];
        holds &= progression_holds(round, element, value_sizes(now)[i], sizes[i]);
        possible = element->stride && (now->dtype != DTYPE_BOOL || size_is(element->stride, 0));
    }
    if (!possible) {
        become_state(carried);
        carried->has_varied = true;
    }
    return holds && possible;
}

/* The most that a trip adds to a measured size, or NULL if it is better to raise the bound to the next size. Where the
 * next size does not show its gain, the gain over the bound stands in, once one raise has not been enough. */
static Size gain_of(const Extent *extent, Size now, Size next) {
    Size gain = size_subtract(next, now);
    if (size_as_symbol(now) && !size_mentions(gain, size_as_symbol(now)))
        return size_upper_bound(gain);
    return extent->revisions ? size_subtract(size_upper_bound(next), extent->bound) : NULL;
}

/* A measured size stays within its bound if the next one provably does, or if the bound allows for the most that
 * every trip can add. */
static bool bound_holds(Round *round, Carried *carried, int axis, Size next) {
    Extent *extent = &carried->extents[axis];
    Size highest = size_upper_bound(next), bound = size_max(extent->bound, highest);
    if (highest == extent->covered || size_is(size_at_most(next, extent->bound), 1))
        return true;
    Size gain = gain_of(extent, carried->current.value->shape.dims[axis], next);
    if (gain) {
        bound = size_add(size_upper_bound(carried->initial.value->shape.dims[axis]),
                         size_multiply(size_upper_bound(round->loop.attributes.length), size_max(gain, size_of(0))));
        if (bound == extent->bound)
            return true;
    }
    if (++extent->revisions > MAX_REVISIONS)
        fail_unfit(round, carried, "grows faster with every trip");
    extent->bound = bound;
    extent->covered = gain ? NULL : highest;
    return false;
}

static int64_t same_for_all(const Symbol *symbol, void *number) {
    (void)symbol;
    return *(const int64_t *)number;
}

/* Whether `next` is a dimension broadcast with others. The exporter then most likely gave one size two names. */
static bool is_broadcast_of(Size next, Size now) {
    const Symbol *symbol = size_as_symbol(now);
    if (!symbol || next->running || !size_mentions(next, symbol))
        return false;
    int64_t samples[] = {1, 2, 7, 1000003};
    for (int i = 0; i < COUNT_OF(samples); i++)
        if (size_evaluate(next, same_for_all, &samples[i]) != samples[i])
            return false;
    Map one = {0};
    map_put_pointer(&one, symbol, size_of(1));
    Size others = size_substitute(next, &one);
    return !size_is_constant(others) && size_evaluate(others, same_for_all, &samples[3]) == samples[3];
}

static bool shape_holds(Round *round, Carried *carried, Shape next) {
    Shape first = carried->initial.value->shape, now = carried->current.value->shape;
    if (next.rank != now.rank)
        fail_unfit(round, carried, format("changes its rank, from %s to %s", shape_text(now), shape_text(next)));
    bool holds = true;
    for (int axis = 0; axis < now.rank; axis++) {
        Extent *extent = &carried->extents[axis];
        if (!extent->growth.stride) {
            holds &= bound_holds(round, carried, axis, next.dims[axis]);
        } else if (size_is(extent->growth.stride, 0) && is_broadcast_of(next.dims[axis], now.dims[axis])) {
            continue; /* carried_yield requires them to be equal */
        } else if (!progression_holds(round, &extent->growth, now.dims[axis], next.dims[axis])) {
            extent->bound = size_max(size_upper_bound(first.dims[axis]), size_of(1));
            holds = false;
        }
    }
    return holds;
}

static int appended_count(const Carried *carried, Item next) { return next.list.count - carried->initial.list.count; }

static bool collection_holds(Round *round, Carried *carried, Item next) {
    Builder *b = round->call->b;
    if (next.read == &carried->read && (!carried->read || appended_count(carried, next) == 0))
        return true;
    Value *after = sequence_stack(round->call, next);
    Region *step = b->region;
    Shape shape = after ? shape_with(after->shape, 0, size_of(0)) : SHAPE(size_of(0));
    for (int axis = 1; axis < shape.rank; axis++) {
        shape.dims[axis] = size_substitute(shape.dims[axis], &round->first);
        if (size_is_local(shape.dims[axis], step, round->loop.attributes.symbol))
            fail_unfit(round, carried, "is a sequence whose elements differ in shape");
    }
    b->region = step->parent;
    carried->initial = stacked_sequence(round->call, carried->initial);
    if (!carried->initial.value)
        carried->initial.value = build_fill(b, next.dtype, shape, 0);
    carried->initial.dtype = next.dtype;
    b->region = step;
    become_state(carried);
    return false;
}

static Value *next_state(const Round *round, const Carried *carried, Item next) {
    Value *value = next.kind == ITEM_SEQUENCE ? sequence_stack(round->call, next) : next.value;
    const Value *now = carried->current.value;
    return value ? value : build_fill(round->call->b, now->dtype, shape_with(now->shape, 0, size_of(0)), 0);
}

bool carried_holds(Round *round, Carried *carried, Item next) {
    Item now = carried->current;
    if (next.kind != now.kind)
        fail_unfit(round, carried, "changes between a tensor, a sequence and an empty optional");
    if (next.kind == ITEM_TENSOR && next.value->dtype != now.value->dtype)
        refuse(round->call, "%s: expected %s after a step, got %s", carried->name, dtype_long_name(now.value->dtype),
               dtype_long_name(next.value->dtype));
    if (carried->form == FORM_COUNTER)
        return counter_holds(round, carried, next.value);
    if (carried->form == FORM_COLLECTED)
        return collection_holds(round, carried, next);
    if (carried->form == FORM_INVARIANT && same_item(next, now))
        return true;
    if (carried->form == FORM_INVARIANT) {
        become_state(carried);
        carried->has_varied = true;
        return false;
    }
    if (same_item(next, now) && !carried->has_varied) {
        carried->form = FORM_INVARIANT;
        return false;
    }
    return shape_holds(round, carried, next_state(round, carried, next)->shape);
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

void carried_yield(Round *round, Carried *carried, Item next) {
    if (carried->form == FORM_STATE)
        pack_state(round, carried, conform_next(round, carried, next_state(round, carried, next)), &round->next_states);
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
        item.value = unpack_state(round, carried, results, trips);
    if (carried->form == FORM_COLLECTED && carried->output_count)
        return collected_sequence(round, carried, results, trips);
    return item;
}

bool carried_accumulates(const Carried *carried, Item next) {
    if (carried->form != FORM_STATE)
        return carried->form == FORM_COLLECTED && appended_count(carried, next) > 0;
    for (int axis = 0; axis < carried->initial.value->shape.rank; axis++) {
        Extent extent = carried->extents[axis];
        if (extent.growth.stride ? extent.growth.stride->highest > 0 : extent.bound->highest > SIZE_LIMIT / 2)
            return true;
    }
    return false;
}
