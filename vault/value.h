/* What a secret's value may be. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* Below this a value turns up in replies by chance, and can be found by guessing. */
#define VALUE_SAFE_LENGTH 8

/* Without one final LF or CRLF. */
struct slice value_without_line_end(struct slice value);
/* Refuses what is empty or too long. */
MUST_CHECK bool value_check_size(struct slice value, struct error *error);
/* Also refuses what could not be sent in a header. The error never shows the value. */
MUST_CHECK bool value_check(struct slice value, struct error *error);
/* Says so on stderr, where it is too short to scrub safely. */
void value_warn_if_short(const char *name, struct slice value);
