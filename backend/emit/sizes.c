/* Sizes and addresses in the glue. `plan` notes every overflow, so `run` need not. */
#include "backend/emit/glue.h"

static Expression checked(Glue *g, const char *name, Expression a, Expression b) {
    Code *c = g->c;
    Expression pair = intrinsic(c, name, ARGUMENTS(a), ARGUMENTS(a, b));
    g->overflow = LLVMBuildOr(c->builder, g->overflow, LLVMBuildExtractValue(c->builder, pair, 1, ""), "");
    return LLVMBuildExtractValue(c->builder, pair, 0, "");
}

Expression checked_add(Glue *g, Expression a, Expression b) { return checked(g, "llvm.sadd.with.overflow", a, b); }

Expression checked_multiply(Glue *g, Expression a, Expression b) { return checked(g, "llvm.smul.with.overflow", a, b); }

static size_t slot_offset(int64_t slot) { return offsetof(Frame, slots) + (size_t)slot * sizeof(int64_t); }

static Expression load_slot(Glue *g, LLVMTypeRef type, int64_t slot) {
    return load_field(g->c, type, g->frame, slot_offset(slot));
}

void store_slot(Glue *g, int64_t slot, Expression value) { store_field(g->c, g->frame, slot_offset(slot), value); }

void store_symbol(Glue *g, const Symbol *symbol, Expression value) {
    store_slot(g, schedule_symbol_slot(g->schedule, symbol), value);
}

static Expression floor_divide(Glue *g, Size dividend, Size divisor) {
    Code *c = g->c;
    Expression a = glue_size(g, dividend), b = glue_size(g, divisor), zero = integer(c, 0), one = integer(c, 1);
    if (dividend->lowest >= 0 && divisor->lowest > 0 && divisor->highest < INT64_MAX)
        return LLVMBuildUDiv(c->builder, a, b, "");
    /* Dividing by 0 or -1 is multiplying by it, which cannot trap. */
    Expression special = compare(c, LLVMIntULE, add(c, b, one), one), safe = choose(c, special, one, b);
    Expression quotient = LLVMBuildSDiv(c->builder, a, safe, ""), rest = LLVMBuildSRem(c->builder, a, safe, "");
    Expression signs_differ = compare(c, LLVMIntSLT, LLVMBuildXor(c->builder, rest, b, ""), zero);
    Expression too_high = LLVMBuildAnd(c->builder, is_nonzero(c, rest), signs_differ, "");
    return choose(c, special, multiply(c, a, b),
                  subtract(c, quotient, LLVMBuildZExt(c->builder, too_high, c->i64, "")));
}

static Expression compute_atom(Glue *g, const Atom *atom) {
    Code *c = g->c;
    Expression x[3] = {0}, zero = integer(c, 0);
    for (int i = 0; i < 3 && atom->operands[i]; i++)
        x[i] = glue_size(g, atom->operands[i]);
    switch (atom->kind) {
    case ATOM_SYMBOL: return load_slot(g, c->i64, schedule_symbol_slot(g->schedule, atom->symbol));
    case ATOM_DIVIDE: return floor_divide(g, atom->operands[0], atom->operands[1]);
    case ATOM_MIN: return least(c, x[0], x[1]);
    case ATOM_MAX: return greatest(c, x[0], x[1]);
    case ATOM_NONNEGATIVE: return LLVMBuildZExt(c->builder, compare(c, LLVMIntSGE, x[0], zero), c->i64, "");
    case ATOM_ZERO: return LLVMBuildZExt(c->builder, compare(c, LLVMIntEQ, x[0], zero), c->i64, "");
    default: return choose(c, is_nonzero(c, x[0]), x[1], x[2]);
    }
}

static Expression glue_atom(Glue *g, const Atom *atom) {
    Expression value = map_get_pointer(&g->known, atom);
    if (!value) {
        value = compute_atom(g, atom);
        map_put_pointer(&g->known, atom, value);
    }
    return value;
}

Expression glue_size(Glue *g, Size size) {
    Code *c = g->c;
    Expression sum = size_is_constant(size) ? integer(c, size->constant) : map_get_pointer(&g->known, size);
    if (sum)
        return sum;
    bool risky = g->overflow && (size->lowest == INT64_MIN || size->highest == INT64_MAX);
    sum = integer(c, size->constant);
    for (const Term *term = size->terms; term < size->terms + size->term_count; term++) {
        Expression product = integer(c, term->coefficient);
        for (int i = 0; i < term->atom_count; i++) {
            Expression factor = glue_atom(g, term->atoms[i]);
            product = risky ? checked_multiply(g, product, factor) : multiply(c, product, factor);
        }
        sum = risky ? checked_add(g, sum, product) : add(c, sum, product);
    }
    map_put_pointer(&g->known, size, sum);
    return sum;
}

static Expression buffer_start(Glue *g, const Buffer *buffer) {
    Code *c = g->c;
    Expression offset = integer(c, buffer->offset);
    switch (buffer->kind) {
    case BUFFER_PORT: return load_slot(g, c->pointer, buffer->offset);
    case BUFFER_WEIGHTS: return offset_by(c, load_field(c, c->pointer, g->frame, offsetof(Frame, weights)), offset);
    case BUFFER_FRAME: return offset_by(c, g->frame, integer(c, (int64_t)slot_offset(buffer->offset)));
    case BUFFER_IOTA: return LLVMConstNull(c->pointer);
    default: break;
    }
    if (buffer->bank)
        offset = add(c, load_slot(g, c->i64, buffer->bank->slot),
                     multiply(c, offset, load_slot(g, c->i64, buffer->bank->slot + 1)));
    return offset_by(c, load_field(c, c->pointer, g->frame, offsetof(Frame, workspace)), offset);
}

Expression glue_address(Glue *g, const View *view) {
    Expression start = buffer_start(g, view->buffer);
    return offset_by(g->c, start, glue_size(g, view->offset));
}

Expression load_scalar(Glue *g, const View *view, LLVMTypeRef type) {
    Expression value = load_field(g->c, type, glue_address(g, view), 0);
    LLVMSetAlignment(value, 1);
    return value;
}
