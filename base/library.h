/* Libraries that few roles need are loaded by those roles, so that the others start faster. */
#pragma once

#include "base/error.h"

struct library_symbol {
    const char *name;
    void *function_pointer; /* the address of the variable to fill */
};

/* Loads it for the life of the process. Call this before entering a system-call filter. */
MUST_CHECK bool library_load(const char *file, const struct library_symbol *symbols, size_t count,
                             struct error *error);
