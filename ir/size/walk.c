/* Walks over a size: its symbols, its value, substitution and bounds.
 *
 * Sizes share their parts, so each walk has a number and leaves it on the atoms that it has been through. */
#include "ir/size/internal.h"

static uint64_t new_walk(void) {
    static uint64_t walks;
    return ++walks;
}

static void visit_symbols(Size a, uint64_t walk, void (*visit)(const Symbol *, void *), void *context) {
    for (int i = 0; a && i < a->term_count; i++)
        for (int j = 0; j < a->terms[i].atom_count; j++) {
            const Atom *atom = a->terms[i].atoms[j];
            if (atom_record(atom)->walk == walk)
                continue;
            if (atom->kind == ATOM_SYMBOL)
                visit(atom->symbol, context);
            for (int k = 0; k < 3; k++)
                visit_symbols(atom->operands[k], walk, visit, context);
            atom_record(atom)->walk = walk;
        }
}

void size_visit_symbols(Size a, void (*visit)(const Symbol *symbol, void *context), void *context) {
    visit_symbols(a, new_walk(), visit, context);
}

static void cross_off(const Symbol *symbol, void *context) {
    const Symbol **sought = (const Symbol **)context;
    if (symbol == *sought)
        *sought = NULL;
}

bool size_mentions(Size a, const Symbol *symbol) {
    if (!symbol || (symbol->kind == SYMBOL_RUNNING && !a->running))
        return false;
    size_visit_symbols(a, cross_off, (void *)&symbol);
    return !symbol;
}

const Symbol *size_as_symbol(Size a) {
    const Atom *atom = size_only_atom(a, 1);
    return atom && a->constant == 0 ? atom->symbol : NULL;
}

static const Atom *symbol_atom(const Symbol *symbol) { return symbol->size->terms[0].atoms[0]; }

bool size_is_linear_in(Size a, const Symbol *symbol, int64_t *slope, Size *rest) {
    Split split = size_split(a, symbol_atom(symbol));
    *slope = split.factor->constant;
    *rest = split.rest;
    return size_is_constant(split.factor) && !size_mentions(split.rest, symbol);
}

/* ---- Evaluation ---- */

typedef struct Evaluation {
    uint64_t walk;
    int64_t (*lookup)(const Symbol *symbol, void *context);
    void *context;
} Evaluation;

static int64_t evaluate(Size a, const Evaluation *evaluation);

static int64_t evaluate_atom(const Atom *atom, const Evaluation *evaluation) {
    if (atom->kind == ATOM_SYMBOL)
        return evaluation->lookup(atom->symbol, evaluation->context);
    int64_t a = evaluate(atom->operands[0], evaluation);
    if (atom->kind == ATOM_SELECT)
        return evaluate(atom->operands[a ? 1 : 2], evaluation);
    int64_t b = atom->operands[1] ? evaluate(atom->operands[1], evaluation) : 0;
    switch (atom->kind) {
    case ATOM_DIVIDE: return floor_divide(a, b);
    case ATOM_MIN: return a < b ? a : b;
    case ATOM_MAX: return a > b ? a : b;
    case ATOM_NONNEGATIVE: return a >= 0;
    default: return a == 0;
    }
}

static int64_t evaluate(Size a, const Evaluation *evaluation) {
    uint64_t sum = (uint64_t)a->constant;
    for (int i = 0; i < a->term_count; i++) {
        uint64_t product = (uint64_t)a->terms[i].coefficient;
        for (int j = 0; j < a->terms[i].atom_count; j++) {
            AtomRecord *record = atom_record(a->terms[i].atoms[j]);
            if (record->walk != evaluation->walk) {
                record->walk_number = evaluate_atom(&record->atom, evaluation);
                record->walk = evaluation->walk;
            }
            product *= (uint64_t)record->walk_number;
        }
        sum += product;
    }
    return (int64_t)sum;
}

int64_t size_evaluate(Size a, int64_t (*lookup)(const Symbol *symbol, void *context), void *context) {
    return evaluate(a, &(Evaluation){new_walk(), lookup, context});
}

static int64_t symbol_estimate(const Symbol *symbol, void *context) {
    (void)context;
    return atom_record(symbol_atom(symbol))->estimate;
}

int64_t size_estimate(Size a) { return size_evaluate(a, symbol_estimate, NULL); }

/* ---- Substitution ---- */

static Size substitute(Size a, const Map *replacements, uint64_t walk);

/* NULL if the atom stays as it is. */
static Size substitute_atom(const Atom *atom, const Map *replacements, uint64_t walk) {
    if (atom->kind == ATOM_SYMBOL)
        return map_get_pointer(replacements, atom->symbol);
    Size operands[3] = {0};
    bool changed = false;
    for (int i = 0; i < 3 && atom->operands[i]; i++) {
        operands[i] = substitute(atom->operands[i], replacements, walk);
        changed |= operands[i] != atom->operands[i];
    }
    if (!changed)
        return NULL;
    switch (atom->kind) {
    case ATOM_DIVIDE: return size_divide(operands[0], operands[1]);
    case ATOM_MIN: return size_min(operands[0], operands[1]);
    case ATOM_MAX: return size_max(operands[0], operands[1]);
    case ATOM_NONNEGATIVE: return size_at_most(size_of(0), operands[0]);
    case ATOM_ZERO: return size_not(operands[0]);
    default: return size_select(operands[0], operands[1], operands[2]);
    }
}

static Size substitute(Size a, const Map *replacements, uint64_t walk) {
    Size result = a;
    for (int i = 0; i < a->term_count; i++) {
        const Term *term = &a->terms[i];
        bool changed = false;
        for (int j = 0; j < term->atom_count; j++) {
            AtomRecord *record = atom_record(term->atoms[j]);
            if (record->walk != walk) {
                record->walk_size = substitute_atom(&record->atom, replacements, walk);
                record->walk = walk;
            }
            changed |= record->walk_size != NULL;
        }
        if (!changed)
            continue;
        Size product = size_of(term->coefficient);
        for (int j = 0; j < term->atom_count; j++) {
            Size factor = atom_record(term->atoms[j])->walk_size;
            product = size_multiply(product, factor ? factor : size_of_term(1, 1, &term->atoms[j]));
        }
        result =
            size_add(size_subtract(result, size_of_term(term->coefficient, term->atom_count, term->atoms)), product);
    }
    return result;
}

Size size_substitute(Size a, const Map *replacements) {
    return replacements->count ? substitute(a, replacements, new_walk()) : a;
}

/* ---- Bounds ---- */

/* A side is 1 for an upper bound and -1 for a lower one. */
static Size bound(Size a, int side);
static Size outermost(Size a, Size b, int side) { return side > 0 ? size_max(a, b) : size_min(a, b); }

static Size quotient_bound(Size dividend, Size divisor, int side) {
    if (prove_nonnegative(divisor, NO_FACTS)) {
        if (size_is_constant(divisor))
            return size_divide(bound(dividend, side), divisor);
        if (prove_nonnegative(dividend, NO_FACTS))
            return side < 0 ? size_of(0) : size_divide(bound(dividend, 1), size_max(bound(divisor, -1), size_of(1)));
    }
    return size_times(size_max(bound(dividend, 1), size_times(bound(dividend, -1), -1)), side);
}

/* A bound of a running atom, made of lower atoms than it or of ones that do not run. */
static Size atom_bound(const Atom *atom, int side) {
    const Size *operands = atom->operands;
    switch (atom->kind) {
    case ATOM_SYMBOL: return side > 0 ? atom->symbol->highest : atom->symbol->lowest;
    case ATOM_DIVIDE: return quotient_bound(operands[0], operands[1], side);
    case ATOM_MIN: return size_min(bound(operands[0], side), bound(operands[1], side));
    case ATOM_MAX: return size_max(bound(operands[0], side), bound(operands[1], side));
    case ATOM_SELECT: return outermost(bound(operands[1], side), bound(operands[2], side), side);
    default: return size_of(side > 0);
    }
}

/* Moves a size towards a side by taking out its highest running atom. */
static Size relax(Size a, int side) {
    Split split = size_split(a, size_top_atom(a, true));
    int sign = prove_nonnegative(split.factor, NO_FACTS)           ? 1
               : prove_at_most(split.factor, size_of(0), NO_FACTS) ? -1
                                                                   : 0;
    if (!sign) {
        Size high = bound(size_multiply(split.factor, atom_bound(split.atom, 1)), side);
        Size low = bound(size_multiply(split.factor, atom_bound(split.atom, -1)), side);
        return size_add(outermost(high, low, side), split.rest);
    }
    /* In a remainder, the dividend is to cancel against the rest. */
    Size dividend = split.atom->operands[0], divisor = split.atom->operands[1];
    if (split.atom->kind == ATOM_DIVIDE && size_is_constant(divisor) && size_is_constant(split.factor) &&
        split.factor->constant % divisor->constant == 0 && split.rest->running) {
        Size multiple = sign == side ? dividend : size_plus(dividend, 1 - divisor->constant);
        return size_add(size_times(multiple, split.factor->constant / divisor->constant), split.rest);
    }
    return size_add(size_multiply(split.factor, atom_bound(split.atom, sign * side)), split.rest);
}

static Size find_bound(Size a, Size side, Size unused) {
    (void)unused;
    while (a->running)
        a = relax(a, (int)side->constant);
    return a;
}

static Size bound(Size a, int side) {
    static Map results = {.arena = &lasting_arena};
    return a->running ? size_remember(&results, find_bound, a, size_of(side), NULL) : a;
}

Size size_upper_bound(Size a) { return bound(a, 1); }
Size size_lower_bound(Size a) { return bound(a, -1); }
