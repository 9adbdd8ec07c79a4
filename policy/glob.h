/* The one matcher under every kind of pattern. It never backtracks. */
#pragma once

#include "base/slice.h"

struct glob_style {
    char separator;      /* what one star does not cross; 0 where it crosses anything */
    bool skips_segments; /* a segment of two stars may also stand for no segment at all */
    bool ignores_case;
    bool text_is_pattern; /* one star does not match two, so a match means "covers" */
};

/* False for a pattern longer than PATTERN_LIMIT. */
bool glob_matches(struct slice pattern, struct slice text, struct glob_style style);
/* Whether some text matches both. It may err towards true. */
bool globs_overlap(struct slice a, struct slice b, char separator);
