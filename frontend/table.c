/* The table of operators, gathered from the families. */
#include "frontend/model.h"
#include "support/diagnostics.h"

#include <stdlib.h>
#include <string.h>

#define FAMILY(NAME) extern const Operator NAME##_OPERATORS[];
#include "frontend/operators/families.def"
#undef FAMILY

static const Operator *const FAMILIES[] = {
#define FAMILY(NAME) NAME##_OPERATORS,
#include "frontend/operators/families.def"
#undef FAMILY
};

const Operator *find_operator(const char *name) {
    static Map by_name = {.arena = &lasting_arena};
    if (by_name.count == 0)
        for (int family = COUNT_OF(FAMILIES) - 1; family >= 0; family--)
            for (const Operator *row = FAMILIES[family]; row->name; row++)
                map_put_string(&by_name, row->name, row);
    return map_get_string(&by_name, name);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Operator *)a)->name, ((const Operator *)b)->name);
}

const char *operator_table(void) {
    LIST(Operator) rows = {0};
    for (int family = 0; family < COUNT_OF(FAMILIES); family++)
        for (const Operator *row = FAMILIES[family]; row->name; row++)
            if (find_operator(row->name) == row)
                PUSH(rows, *row);
    REQUIRE(rows.items);
    qsort(rows.items, (size_t)rows.count, sizeof(Operator), compare_names);
    Text text = {0};
    text_print(&text, "| Operator | Limits |\n| --- | --- |\n");
    FOR_EACH(row, rows)
        text_print(&text, "| `%s` | %s |\n", row.name, or_empty(row.note));
    return text_string(&text);
}
