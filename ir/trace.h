/* Following one axis of a value through views. */
#ifndef ENCC_IR_TRACE_H
#define ENCC_IR_TRACE_H

#include "ir/graph.h"

enum { NO_AXIS = -1 };

/* For a transpose or a reshape: which axis of its operand is that axis of its result, and the other way round.
 * NO_AXIS if it splits or merges that axis. */
int axis_before_view(const Node *view, int axis);
int axis_after_view(const Node *view, int axis);

/* Goes back through transposes, and through the windows and zero pads of other axes. Returns the first node that does
 * something else, or NULL, and sets the axis to its number in that node's result. */
const Node *maker_of_axis(const Value *x, int *axis);

/* The window whose taps are that axis, and the zero pad of the axis that it slides along. Both are NULL otherwise. */
typedef struct PaddedWindow {
    const Node *window, *pad;
} PaddedWindow;

PaddedWindow padded_window_of(const Value *x, int axis);

#endif
