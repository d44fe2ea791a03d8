/* Sequences as tensors. Elements of one shape are stacked along a new axis 0. A ragged stack holds elements that
 * differ along one axis, padded, with a vector of their sizes. */
#include "frontend/control/control.h"

Item sequence_item(DType dtype, bool half) {
    return (Item){ITEM_SEQUENCE, .half = half || dtype == DTYPE_F16, .dtype = dtype == DTYPE_F16 ? DTYPE_F32 : dtype};
}

Size sequence_length(Item sequence) {
    note_read(sequence);
    return size_plus(sequence.value ? sequence.value->shape.dims[0] : size_of(0), sequence.list.count);
}

static Size measure_fold(Builder *b, Value *sizes, Fold fold, Size highest) {
    return build_measure(b, build_reduce(b, sizes, AXIS(0), fold), size_of(0), highest)[0];
}

Value *even_stack(Call *call, Item sequence) {
    Builder *b = call->b;
    if (!sequence.sizes)
        return sequence.value;
    Size padded = sequence.value->shape.dims[sequence.ragged_axis];
    Size most = measure_fold(b, sequence.sizes, FOLD_MAX, padded);
    Size least = measure_fold(b, sequence.sizes, FOLD_MIN, padded);
    build_check(b, size_at_most(most, least), STATUS_SHAPE,
                "expected a sequence whose elements have one shape, got the sizes " SHOWN_0 " and " SHOWN_1,
                SIZES(most, least));
    return build_slice(b, sequence.value, sequence.ragged_axis, size_of(0), most);
}

Item stacked_sequence(Call *call, Item sequence) {
    note_read(sequence);
    Values parts = {0};
    if (sequence.value)
        PUSH(parts, even_stack(call, sequence));
    FOR_EACH(element, sequence.list)
        PUSH(parts, build_unsqueeze(call->b, element, 0));
    Item stacked = sequence_item(sequence.dtype, sequence.half);
    stacked.value = parts.count ? build_concat(call->b, parts, 0) : NULL;
    return stacked;
}

Value *sequence_stack(Call *call, Item sequence) { return stacked_sequence(call, sequence).value; }

Value *stacked_element(Call *call, Item sequence, Size position) {
    Builder *b = call->b;
    Value *element = build_pick(b, sequence.value, 0, position);
    if (!sequence.sizes)
        return element;
    int axis = sequence.ragged_axis - 1;
    Size size = build_measure(b, build_pick(b, sequence.sizes, 0, position), size_of(0), element->shape.dims[axis])[0];
    return build_slice(b, element, axis, size_of(0), size);
}

Value *join_stack(Call *call, Item sequence, int axis) {
    Builder *b = call->b;
    bool ragged = sequence.sizes && sequence.ragged_axis == axis + 1;
    Value *moved = build_move_axis(b, ragged ? sequence.value : even_stack(call, sequence), 0, axis);
    Size all = shape_product(moved->shape, axis, axis + 2);
    Value *joined = build_reshape(b, moved, shape_with(shape_remove(moved->shape, axis), axis, all));
    if (!ragged)
        return joined;
    /* A stable sort puts the places that are no padding first. */
    Value *padding = build_binary(b, OP_LESS_EQUAL, build_unsqueeze(b, sequence.sizes, 1),
                                  build_iota(b, moved->shape.dims[axis + 1]));
    Value *places = build_sort(b, build_reshape(b, build_cast(b, padding, DTYPE_I64), SHAPE(all)));
    places = build_slice(b, places, 0, size_of(0), measure_fold(b, sequence.sizes, FOLD_SUM, all));
    return build_gather(b, joined, places, axis);
}
