/* The evaluator's state, and what the primitives' evaluators and the folding of constants use of it. */
#ifndef ENCC_IR_EVALUATOR_H
#define ENCC_IR_EVALUATOR_H

#include "ir/elements.h"
#include "ir/evaluate.h"
#include "ir/primitive.h"

/* A zeroed one is ready. */
struct Evaluator {
    Arena *arena; /* where new tensors go; NULL means as tensor_new */
    Map values;   /* Value to Tensor */
    Map symbols;  /* Symbol to int64_t */
    Status status;
    const char *message;
};

int64_t evaluate_size(Evaluator *e, Size size);
void evaluator_bind(Evaluator *e, const Symbol *symbol, int64_t number);
/* The value's sizes as numbers, in a tensor without elements. */
Tensor evaluate_type(Evaluator *e, const Value *value);

/* Sets the results, unless the status says afterwards that it failed. */
void evaluate_node(Evaluator *e, const Node *node, const Tensor **results);
/* Returns a tensor for each yield, or NULL if the call has failed. */
const Tensor **evaluate_region(Evaluator *e, const Region *region, const Tensor *const *arguments);

/* A zeroed tensor of the value's type. */
Tensor *evaluator_new(Evaluator *e, const Value *value);
/* Makes a view last as long as new tensors do. */
const Tensor *evaluator_keep(Evaluator *e, Tensor view);
const Tensor *evaluator_dense(Evaluator *e, const Tensor *tensor);
const Tensor **evaluator_list(Evaluator *e, int count);

/* Fails the call with the node's status and message. */
void evaluator_stop(Evaluator *e, const Node *node, const int64_t shown[MAX_SHOWN]);
/* Fails the call because the sizes break a promise that the node's maker gave. */
void evaluator_reject(Evaluator *e, const Node *node, const char *reason);

#endif
