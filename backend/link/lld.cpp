// lld has no C interface, so this is the project's one C++ file.
#include <lld/Common/Driver.h>

#include <cstdlib>
#include <cstring>
#include <string>

LLD_HAS_DRIVER(elf)

// Some builds of LLVM refer to Polly from link-time optimisation, which encc never runs.
void getPollyPluginInfo() { std::abort(); }

// Returns NULL, or the linker's complaints.
extern "C" const char *lld_link_elf(int count, const char **arguments) {
    std::string messages;
    llvm::raw_string_ostream stream(messages);
    lld::Result result = lld::lldMain({arguments, arguments + count}, stream, stream, {{lld::Gnu, &lld::elf::link}});
    llvm::outs().flush();
    return result.retCode == 0 ? nullptr : strdup(messages.c_str());
}
