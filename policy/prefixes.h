/* A few readable patterns in place of many paths, for `run --learn`. */
#pragma once

#include "base/arena.h"

#define PREFIX_LIMIT 12

/* The pattern for one path: itself, but with a star for a segment that is an id or a digest. */
const char *prefix_for_path(struct arena *arena, struct slice path);
/* Sorts the patterns, and joins the deepest that share a folder until PREFIX_LIMIT or fewer are
 * left. They match all that they did before. */
void prefixes_shorten(struct arena *arena, struct strings *patterns);
