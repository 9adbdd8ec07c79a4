#include "policy/glob.h"

#include "policy/policy.h"

/* The places in the pattern that the text so far can have led to. */
struct places {
    bool at[PATTERN_LIMIT + 2];
    size_t first, last; /* none lies outside these */
};

static bool is_double_star(struct slice pattern, size_t at)
{
    return at + 1 < pattern.len && pattern.ptr[at] == '*' && pattern.ptr[at + 1] == '*';
}

static bool is_skippable(struct slice pattern, size_t at, char separator)
{
    return pattern.ptr[at] == separator && is_double_star(pattern, at + 1) &&
           (at + 3 == pattern.len || pattern.ptr[at + 3] == separator);
}

static bool is_same(char a, char b, struct glob_style style)
{
    return a == b || (style.ignores_case && ascii_lower(a) == ascii_lower(b));
}

static void reach(struct places *places, size_t at)
{
    places->at[at] = true;
    places->last = size_max(places->last, at);
}

/* Adds the places that stars reach by matching nothing. */
static void spread(struct places *places, struct slice pattern, struct glob_style style)
{
    for (size_t i = places->first; i <= places->last && i < pattern.len; i++) {
        if (!places->at[i])
            continue;
        if (pattern.ptr[i] == '*')
            reach(places, i + 1);
        else if (style.skips_segments && is_skippable(pattern, i, style.separator))
            reach(places, i + 3);
    }
}

/* `spans` says that only a star which crosses separators may take this byte. */
static void step(struct places *places, struct slice pattern, char byte, bool spans,
                 struct glob_style style)
{
    for (size_t i = places->last + 1; i-- > places->first;) {
        if (!places->at[i])
            continue;
        bool is_star = i < pattern.len && pattern.ptr[i] == '*';
        places->at[i] = is_star && (!spans || is_double_star(pattern, i));
        if (!is_star && i < pattern.len && is_same(pattern.ptr[i], byte, style))
            reach(places, i + 1);
    }
    while (places->first <= places->last && !places->at[places->first])
        places->first++;
}

static bool simulate(struct slice pattern, struct slice text, struct glob_style style)
{
    struct places places;
    memset(places.at, 0, pattern.len + 2);
    places.first = places.last = 0;
    places.at[0] = true;
    spread(&places, pattern, style);
    for (size_t i = 0; i < text.len && places.first <= places.last; i++) {
        if (places.last == pattern.len && pattern.len >= 2 && places.at[pattern.len - 2] &&
            is_double_star(pattern, pattern.len - 2))
            return true;
        bool spans = style.separator && (text.ptr[i] == style.separator ||
                                         (style.text_is_pattern && is_double_star(text, i)));
        step(&places, pattern, text.ptr[i], spans, style);
        spread(&places, pattern, style);
    }
    return places.at[pattern.len];
}

bool glob_matches(struct slice pattern, struct slice text, struct glob_style style)
{
    if (pattern.len > PATTERN_LIMIT)
        return false;
    /* Most patterns are settled by their literal start. The byte before a star is left, as it may
     * be a separator that can be skipped. */
    size_t star = slice_find_byte(pattern, '*');
    size_t literal = star == NOT_FOUND ? pattern.len : star - (star > 0);
    if (text.len < literal)
        return false;
    for (size_t i = 0; i < literal; i++)
        if (!is_same(pattern.ptr[i], text.ptr[i], style))
            return false;
    if (star == NOT_FOUND)
        return text.len == literal;
    return simulate(slice_from(pattern, literal), slice_from(text, literal), style);
}

static bool star_takes(struct slice pattern, size_t at, char byte, char separator)
{
    return pattern.ptr[at] == '*' && (byte != separator || is_double_star(pattern, at));
}

bool globs_overlap(struct slice a, struct slice b, char separator)
{
    if (b.len > PATTERN_LIMIT)
        return true;
    /* row[j]: whether what is left of `a` and b[j..] can match one text. */
    bool row[PATTERN_LIMIT + 2] = {false};
    for (size_t i = a.len + 1; i-- > 0;) {
        bool diagonal = false;
        for (size_t j = b.len + 1; j-- > 0;) {
            bool has_a = i < a.len, has_b = j < b.len, below = row[j], right = row[j + 1];
            bool a_moves =
                has_a && (a.ptr[i] == '*' || (has_b && star_takes(b, j, a.ptr[i], separator)));
            bool b_moves =
                has_b && (b.ptr[j] == '*' || (has_a && star_takes(a, i, b.ptr[j], separator)));
            row[j] = (!has_a && !has_b) || (a_moves && below) || (b_moves && right) ||
                     (has_a && has_b && a.ptr[i] == b.ptr[j] && diagonal);
            diagonal = below;
        }
    }
    return row[0];
}
