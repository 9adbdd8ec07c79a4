/* Keeps freed heap blocks for reuse, up to a bound, so that a busy role asks the C library for
 * none. OpenSSL alone makes a dozen for each request. Every block is an ordinary one of malloc():
 * free() may be given one from here, and spares_give() one from there. */
#pragma once

#include "base/compiler.h"

enum {
    SPARES_LARGEST = 64 * 1024,     /* a larger block is never kept */
    SPARES_LIMIT = 2 * 1024 * 1024, /* on all that are */
};

/* Until this is called, and in other threads, the rest are malloc(), realloc() and free(). */
void spares_keep(void);
/* For a role's start, before it uses OpenSSL: the same, and OpenSSL takes its memory from here.
 * None are kept under AddressSanitizer, from which reuse would hide faults. */
void spares_serve_role(void);

/* NULL where memory has run out, and then `old` is as it was. */
MUST_CHECK void *spares_take(size_t size);
MUST_CHECK void *spares_resize(void *old, size_t size);
/* Ends the process if the block is already spare. */
void spares_give(void *memory);

/* The bytes that this thread keeps. */
size_t spares_size(void);
