#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *file, const struct library_symbol *symbols, size_t count,
                  struct error *error)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return fail(error, "cannot load %s; install it (%s)", file, dlerror());
    bool is_whole = true;
    for (size_t i = 0; i < count && is_whole; i++) {
        void *function = dlsym(library, symbols[i].name);
        memcpy(symbols[i].function_pointer, &function, sizeof function);
        is_whole = function || fail(error, "%s lacks %s; upgrade it", file, symbols[i].name);
    }
    dlclose(library);
    return is_whole;
}
