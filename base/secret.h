/* A secret value. It has its own opaque type so that no formatter accepts it, and its own pages:
 * locked against swap, left out of core dumps and forks, and wiped when freed. */
#pragma once

#include "base/slice.h"

#define SECRET_LIMIT (16 * KIB)

struct secret;

/* Copies `value`; wiping the original is the caller's job. */
MUST_CHECK struct secret *secret_new(struct slice value);
/* `length` zero bytes, to be filled through secret_bytes(). */
MUST_CHECK struct secret *secret_new_blank(size_t length);
char *secret_bytes(struct secret *secret);
/* The value, with a NUL after it. Each call is a place to review. */
struct slice secret_reveal(const struct secret *secret);
/* Takes the same time wherever two values of one length differ. */
bool secret_matches(const struct secret *secret, struct slice candidate);
/* Accepts a pointer to NULL, and leaves one. Suits SCOPED. */
void secret_free(struct secret **secret);
