/* The glue of a very long program. A step takes far more memory in LLVM than as machine code, so each part is compiled
 * and disposed of before the next is emitted. */
#include "backend/emit/glue.h"

#include <string.h>

Expression emit_part(Glue *g, Steps steps, bool planning) {
    Code *outer = g->c;
    g->c = code_new(outer->target);
    g->c->hasty = true;
    Expression function = emit_steps(g, steps, planning);
    const char *name = format("encc_part%d", g->parts.count);
    LLVMSetValueName2(function, name, strlen(name));
    LLVMSetLinkage(function, LLVMExternalLinkage);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    PUSH(g->parts, *compile_modules((Modules){&g->c, 1}, g->form));
    g->c = outer;
    return declare_function(outer, name, "ip");
}
