/* Steps as functions. All that they share is in the frame, so a long list can be cut anywhere, which keeps LLVM's
 * time linear. */
#include "backend/emit/glue.h"

#include "runtime/panel.h"
#include "runtime/profile.h"

enum {
    STEPS_PER_FUNCTION = 32,
    STEPS_WORTH_OPTIMISING = 256, /* in a longer list the kernels take the time, and LLVM's is better saved */
};

void begin_glue(Glue *g, const char *name, bool checks_overflow) {
    Code *c = g->c;
    LLVMSetLinkage(begin_function(c, name, "ip"), LLVMInternalLinkage);
    LLVMSetVisibility(c->function, LLVMDefaultVisibility);
    g->frame = parameter(c, 0);
    g->known = (Map){0};
    g->overflow = checks_overflow ? LLVMConstNull(c->bit) : NULL;
}

static void return_if(Glue *g, Expression failed) {
    LLVMBasicBlockRef after = begin_if(g->c, failed);
    LLVMBuildRet(g->c->builder, integer(g->c, 1));
    end_if(g->c, after);
}

static void fail_if(Glue *g, Expression failed, int failure, Sizes shown) {
    Code *c = g->c;
    LLVMBasicBlockRef after = begin_if(c, failed);
    Glue branch = *g; /* what it computes is not available afterwards */
    branch.known = (Map){0};
    branch.overflow = NULL;
    store_field(c, g->frame, offsetof(Frame, failure), integer(c, failure));
    FOR_EACH(size, shown)
        store_field(c, g->frame, offsetof(Frame, shown) + (size_t)size_index * sizeof(int64_t),
                    glue_size(&branch, size));
    LLVMBuildRet(c->builder, integer(c, 1));
    end_if(c, after);
}

void end_glue(Glue *g) {
    if (g->overflow)
        fail_if(g, g->overflow, g->overflow_failure, (Sizes){0});
    LLVMBuildRet(g->c->builder, integer(g->c, 0));
}

void call_glue(Glue *g, Expression function) {
    return_if(g, is_nonzero(g->c, call(g->c, function, ARGUMENTS(g->frame))));
}

static Expression load_scalar(Glue *g, const View *view, LLVMTypeRef type) {
    Expression value = load_field(g->c, type, glue_address(g, view), 0);
    LLVMSetAlignment(value, 1);
    return value;
}

static void write_sizes(Glue *g, const Step *step) {
    Code *c = g->c;
    DType dtype = step->target.dtype;
    Expression target = glue_address(g, &step->target);
    FOR_EACH(size, step->sizes) {
        Expression value = glue_size(g, size);
        if (dtype_is_float(dtype))
            value = LLVMBuildSIToFP(c->builder, value, scalar_type(c, dtype), "");
        else if (dtype == DTYPE_BOOL)
            value = LLVMBuildZExt(c->builder, is_nonzero(c, value), c->byte, "");
        else
            value = LLVMBuildIntCast2(c->builder, value, scalar_type(c, dtype), true, "");
        store_field(c, target, (size_t)size_index * (size_t)dtype_bytes(dtype), value);
    }
}

static void measure(Glue *g, const Step *step) {
    Expression value = load_scalar(g, &step->source, g->c->i64);
    value = least(g->c, value, glue_size(g, step->symbol->highest));
    store_symbol(g, step->symbol, greatest(g->c, value, glue_size(g, step->symbol->lowest)));
}

static void branch(Glue *g, const Step *step, const Expression *bodies) {
    Code *c = g->c;
    Expression taken = choose(c, is_nonzero(c, load_scalar(g, &step->source, c->byte)), bodies[0], bodies[1]);
    return_if(g, is_nonzero(c, call_pointer(c, "ip", taken, ARGUMENTS(g->frame))));
}

static void loop(Glue *g, const Step *step, Expression body) {
    Code *c = g->c;
    const Attributes *attributes = &step->node->attributes;
    Size block = attributes->block ? attributes->block : size_of(1);
    Expression length = glue_size(g, attributes->length), stride = glue_size(g, block), one = integer(c, 1);
    Expression trips = glue_size(g, size_divide_up(attributes->length, block));
    store_symbol(g, step->symbol, integer(c, 0));
    Counter trip = begin_for(c, integer(c, 0), trips, one);
    if (step->source.buffer)
        leave_for_unless(c, trip, is_nonzero(c, load_scalar(g, &step->source, c->byte)));
    Expression next = add(c, trip.index, one);
    Expression position = multiply(c, attributes->reverse ? subtract(c, trips, next) : trip.index, stride);
    store_symbol(g, attributes->symbol, position);
    if (attributes->block)
        store_symbol(g, attributes->extent, least(c, stride, subtract(c, length, position)));
    call_glue(g, body);
    store_symbol(g, step->symbol, LLVMBuildAnd(c->builder, next, one, ""));
    end_for(c, trip);
    g->known = (Map){0};
}

static void count(Glue *g, Expression row, size_t offset, Expression amount) {
    store_field(g->c, row, offset, add(g->c, load_field(g->c, g->c->i64, row, offset), amount));
}

static void call_profiled(Glue *g, const Step *step) {
    Code *c = g->c;
    Expression clock = declare_function(c, "encc_nanoseconds", "i"), start = call(c, clock, (Expressions){0});
    emit_kernel_call(g, step);
    Expression elapsed = subtract(c, call(c, clock, (Expressions){0}), start);
    Expression row = offset_by(c, g->profile_rows, integer(c, g->profiled.count * (int64_t)sizeof(ProfileRow)));
    PUSH(g->profiled, step);
    count(g, row, offsetof(ProfileRow, calls), integer(c, 1));
    count(g, row, offsetof(ProfileRow, nanoseconds), elapsed);
    if (!step->panel)
        return;
    Shape weights = step->node->operands.items[1]->shape, products = step->computation.shape;
    Size depth = size_times(weights.dims[weights.rank - 2], 2 * (int64_t)step->computation.products);
    Size bytes = size_multiply(step->panel->weight_bytes, shape_product(products, 0, step->panel->batch_axes));
    count(g, row, offsetof(ProfileRow, operations), glue_size(g, size_multiply(shape_count(products), depth)));
    count(g, row, offsetof(ProfileRow, weight_bytes), glue_size(g, bytes));
}

static bool can_fail(const Computation *computation) {
    for (int i = 0; computation->formula && i < computation->formula->nodes.count; i++)
        if (computation->formula->nodes.items[i]->op == OP_EXPECT)
            return true;
    return false;
}

static void emit_step(Glue *g, const Step *step, const Expression *bodies) {
    Code *c = g->c;
    switch (step->kind) {
    case STEP_SIZES: write_sizes(g, step); return;
    case STEP_MEASURE: measure(g, step); return;
    case STEP_CHECK:
        fail_if(g, compare(c, LLVMIntEQ, glue_size(g, step->size), integer(c, 0)), step->number, step->sizes);
        return;
    case STEP_IF: branch(g, step, bodies); return;
    case STEP_LOOP: loop(g, step, bodies[0]); return;
    default: break;
    }
    (g->profile_rows && !g->overflow ? call_profiled : emit_kernel_call)(g, step);
    if (can_fail(&step->computation))
        return_if(g, is_nonzero(c, load_field(c, c->i64, g->frame, offsetof(Frame, failure))));
}

static Expression emit_chunk(Glue *g, Steps steps, bool planning, bool optimise) {
    Code *c = g->c;
    Expression(*bodies)[2] = allocate((size_t)steps.count * sizeof *bodies);
    int arguments = 0;
    FOR_EACH(step, steps) {
        for (int i = 0; i < (step->kind == STEP_IF ? 2 : step->kind == STEP_LOOP); i++)
            bodies[step_index][i] = emit_steps(g, step->bodies[i], planning);
        arguments = argument_count(step) > arguments ? argument_count(step) : arguments;
    }
    begin_glue(g, format("%s_steps%d", planning ? "plan" : "run", g->function_count++), planning);
    if (!optimise) {
        add_attribute(c, c->function, "noinline");
        add_attribute(c, c->function, "optnone");
    }
    g->descriptor = variable(c, LLVMArrayType2(c->i64, sizeof(Panel) / sizeof(int64_t)));
    g->arguments = variable(c, LLVMArrayType2(c->i64, (uint64_t)arguments));
    FOR_EACH(step, steps)
        emit_step(g, step, bodies[step_index]);
    end_glue(g);
    return c->function;
}

Expression emit_steps(Glue *g, Steps steps, bool planning) {
    _Static_assert(sizeof(Packing) <= sizeof(Panel) && sizeof(RowMask) <= sizeof(Panel), "descriptors share a space");
    if (steps.count <= STEPS_PER_FUNCTION)
        return emit_chunk(g, steps, planning, true);
    Expressions chunks = {0};
    for (int first = 0; first < steps.count; first += STEPS_PER_FUNCTION) {
        Steps chunk = {steps.items + first,
                       steps.count - first < STEPS_PER_FUNCTION ? steps.count - first : STEPS_PER_FUNCTION};
        PUSH(chunks, emit_chunk(g, chunk, planning, steps.count <= STEPS_WORTH_OPTIMISING));
    }
    Code *c = g->c;
    Expression table = constant_global(c, constant_array(c->pointer, chunks));
    begin_glue(g, format("%s_chunks%d", planning ? "plan" : "run", g->function_count++), false);
    Counter offset =
        begin_for(c, integer(c, 0), integer(c, chunks.count * (int64_t)sizeof(Kernel)), integer(c, sizeof(Kernel)));
    Expression chunk = load_field(c, c->pointer, offset_by(c, table, offset.index), 0);
    return_if(g, is_nonzero(c, call_pointer(c, "ip", chunk, ARGUMENTS(g->frame))));
    end_for(c, offset);
    end_glue(g);
    return c->function;
}
