/* The steps that fill in a descriptor and call a kernel. */
#include "backend/emit/glue.h"

#include "runtime/panel.h"
#include "runtime/strategy.h"

#include <ctype.h>

enum { LONGEST_LABEL = 48 };

#define SET(T, member, value) store_field(g->c, g->descriptor, offsetof(T, member), value)

static Expression table_lookup(Glue *g, Text key, TableEntry entry) {
    int *row = map_get(&g->table_rows, key.bytes, key.length);
    if (!row) {
        row = duplicate(&g->table.count, sizeof *row);
        map_put(&g->table_rows, key.bytes, key.length, row);
        PUSH(g->table, entry);
    }
    Code *c = g->c;
    return load_field(c, c->pointer, load_field(c, c->pointer, g->frame, offsetof(Frame, kernels)),
                      (size_t)*row * sizeof(Kernel));
}

/* Named after the first node that uses it, for profilers. Only letters and digits of that name are kept. */
static Expression generated_kernel(Glue *g, const Step *step) {
    Text name = {0};
    text_print(&name, "encc_%s%d_", step->panel ? "epilogue" : "nest", g->table.count);
    const char *label = step->node && step->node->origin ? step->node->origin->name : "copy";
    for (int i = 0; label[i] && i < LONGEST_LABEL; i++)
        if (isalnum((unsigned char)label[i]) || name.bytes[name.length - 1] != '_')
            text_append(&name, isalnum((unsigned char)label[i]) ? &label[i] : "_", 1);
    return table_lookup(g, kernel_key(&step->computation), (TableEntry){name.bytes, step});
}

const char *step_kernel_name(const Step *step) {
    switch (step->kind) {
    case STEP_NEST: return "nest";
    case STEP_PANEL: return step->panel->next_rows.buffer ? "sweep" : "panel";
    case STEP_PACK: return "pack";
    case STEP_SORT: return "sort";
    case STEP_MASK: return "mask";
    default: return NULL;
    }
}

int argument_count(const Step *step) {
    const Computation *computation = &step->computation;
    return 1 + computation->loads.count + computation->stores.count + kernel_sizes(computation).count;
}

static void set_arguments(Glue *g, const Computation *computation) {
    size_t offset = 0;
    store_field(g->c, g->arguments, offset, integer(g->c, computation->first_failure));
    FOR_EACH(load, computation->loads)
        store_field(g->c, g->arguments, offset += sizeof(int64_t), glue_address(g, &load.view));
    FOR_EACH(store, computation->stores)
        store_field(g->c, g->arguments, offset += sizeof(int64_t), glue_address(g, &store.view));
    Sizes sizes = kernel_sizes(computation);
    FOR_EACH(size, sizes)
        store_field(g->c, g->arguments, offset += sizeof(int64_t), glue_size(g, size));
}

static void set_axes(Glue *g, size_t offset, const View *view, int count) {
    for (int axis = 0; axis < count; axis++, offset += sizeof(PanelAxis)) {
        store_field(g->c, g->descriptor, offset + offsetof(PanelAxis, size), glue_size(g, view->shape.dims[axis]));
        store_field(g->c, g->descriptor, offset + offsetof(PanelAxis, stride), glue_size(g, view->strides[axis]));
    }
}

static Expression optional_address(Glue *g, const View *view) {
    return view->buffer ? glue_address(g, view) : LLVMConstNull(g->c->pointer);
}

static void call_nest(Glue *g, const Step *step) {
    Code *c = g->c;
    set_arguments(g, &step->computation);
    Expression kernel = generated_kernel(g, step), units = glue_size(g, nest_units(&step->computation));
    Size work = step_work(step);
    if (work->highest < WORK_WORTH_SHARING)
        call_pointer(c, "vppii", kernel, ARGUMENTS(g->frame, g->arguments, integer(c, 0), units));
    else
        call(c, declare_function(c, "encc_nest", "vpppii"),
             ARGUMENTS(g->frame, kernel, g->arguments, units, glue_size(g, work)));
}

static void set_margins(Glue *g, const Margins *margins) {
    SET(Panel, margins.stride, glue_size(g, margins->stride ? margins->stride : size_of(0)));
    if (!margins->stride)
        return;
    SET(Panel, margins.dilation, glue_size(g, margins->dilation));
    SET(Panel, margins.before, glue_size(g, margins->before));
    SET(Panel, margins.size, glue_size(g, margins->size));
    SET(Panel, margins.axis, integer(g->c, margins->axis));
}

static void call_panel(Glue *g, const Step *step) {
    Code *c = g->c;
    const PanelStep *panel = step->panel;
    int axes = panel->rows.shape.rank - 1;
    set_arguments(g, &step->computation);
    SET(Panel, a, glue_address(g, &panel->rows));
    SET(Panel, weights, glue_address(g, &panel->weights));
    SET(Panel, columns, glue_size(g, panel->rows.shape.dims[axes]));
    SET(Panel, gates, integer(c, step->computation.products));
    SET(Panel, epilogue, generated_kernel(g, step));
    SET(Panel, arguments, g->arguments);
    SET(Panel, run, glue_size(g, panel->run));
    SET(Panel, segment_axis_count, integer(c, panel->segments.shape.rank));
    SET(Panel, lengths, optional_address(g, &panel->lengths));
    SET(Panel, position, glue_size(g, panel->position));
    SET(Panel, recurs, integer(c, panel->recurs));
    if (panel->next_rows.buffer) {
        SET(Panel, next_a, glue_address(g, &panel->next_rows));
        SET(Panel, memory, glue_address(g, &panel->memory));
        SET(Panel, first_step, glue_size(g, panel->first_position));
        SET(Panel, last_step, glue_size(g, panel->last_position));
    }
    set_margins(g, &panel->margins);
    SET(Panel, axis_count, integer(c, axes));
    SET(Panel, batch_axis_count, integer(c, panel->batch_axes));
    set_axes(g, offsetof(Panel, segment_axes), &panel->segments, panel->segments.shape.rank);
    set_axes(g, offsetof(Panel, axes), &panel->rows, axes);
    Text name = {0};
    text_print(&name, "encc_%s_%s", step_kernel_name(step), panel->format);
    call_pointer(c, "vpp", table_lookup(g, name, (TableEntry){name.bytes}), ARGUMENTS(g->frame, g->descriptor));
}

static void call_pack(Glue *g, const Step *step) {
    Code *c = g->c;
    const View *source = &step->source;
    int batch = source->shape.rank - 2;
    SET(Packing, target, glue_address(g, &step->target));
    SET(Packing, source, glue_address(g, source));
    SET(Packing, element_bytes, integer(c, dtype_bytes(source->dtype)));
    SET(Packing, depth, glue_size(g, source->shape.dims[batch]));
    SET(Packing, depth_stride, glue_size(g, source->strides[batch]));
    SET(Packing, columns, glue_size(g, source->shape.dims[batch + 1]));
    SET(Packing, column_stride, glue_size(g, source->strides[batch + 1]));
    SET(Packing, gate, integer(c, step->number));
    SET(Packing, gates, integer(c, step->gates));
    SET(Packing, axis_count, integer(c, batch));
    set_axes(g, offsetof(Packing, axes), source, batch);
    call(c, declare_function(c, "encc_pack", "vpp"), ARGUMENTS(g->frame, g->descriptor));
}

static void call_sort(Glue *g, const Step *step) {
    Shape shape = step->source.shape;
    Expression keys = glue_address(g, &step->source), indices = glue_address(g, &step->target);
    Expression rows = glue_size(g, shape_product(shape, 0, shape.rank - 1));
    Expression sort = declare_function(g->c, format("encc_sort_%s", dtype_name(step->source.dtype)), "vppii");
    call(g->c, sort, ARGUMENTS(keys, indices, rows, glue_size(g, shape.dims[shape.rank - 1])));
}

static void call_mask(Glue *g, const Step *step) {
    const View *target = &step->target;
    Size row_bytes = size_times(shape_product(target->shape, 1, target->shape.rank), dtype_bytes(target->dtype));
    SET(RowMask, target, glue_address(g, target));
    SET(RowMask, source, optional_address(g, &step->source));
    SET(RowMask, rows, glue_size(g, target->shape.dims[0]));
    SET(RowMask, row_bytes, glue_size(g, row_bytes));
    SET(RowMask, row_stride, glue_size(g, target->strides[0]));
    SET(RowMask, lengths, glue_address(g, &step->lengths));
    SET(RowMask, position, glue_size(g, step->size));
    call(g->c, declare_function(g->c, "encc_mask_rows", "vp"), ARGUMENTS(g->descriptor));
}

void emit_kernel_call(Glue *g, const Step *step) {
    switch (step->kind) {
    case STEP_NEST: call_nest(g, step); break;
    case STEP_PANEL: call_panel(g, step); break;
    case STEP_PACK: call_pack(g, step); break;
    case STEP_SORT: call_sort(g, step); break;
    default: call_mask(g, step); break;
    }
}
