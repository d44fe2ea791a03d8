#include "passes/magnitude.h"

#include "ir/elements.h"

#include <math.h>

static bool all_within(const Tensor *tensor, bool absolute, double low, double high) {
    double numbers[MAX_RUN];
    for (Walk walk = walk_over(1, &tensor); walk_next(&walk);) {
        run_load_reals(walk.runs[0], walk.count, numbers);
        for (int i = 0; i < walk.count; i++) {
            double number = absolute ? fabs(numbers[i]) : numbers[i];
            if (!(number >= low && number <= high))
                return false;
        }
    }
    return true;
}

bool elements_within(const Tensor *tensor, double low, double high) { return all_within(tensor, false, low, high); }

bool magnitudes_within(const Tensor *tensor, double low, double high) { return all_within(tensor, true, low, high); }
