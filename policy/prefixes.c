#include "policy/prefixes.h"

#include <stdlib.h>

#include "base/encoding.h"
#include "policy/advice.h"

#define DEPTH_LIMIT 12
#define LENGTH_LIMIT 200
#define ID_DIGITS 20

/* A UUID or a digest, which the next run of the job will have another of. */
static bool is_id(struct slice segment)
{
    size_t digits = 0;
    for (size_t i = 0; i < segment.len; i++) {
        if (hex_digit_value(segment.ptr[i]) >= 0)
            digits++;
        else if (segment.ptr[i] != '-')
            return false;
    }
    return digits >= ID_DIGITS;
}

static bool is_visible_ascii(struct slice segment)
{
    for (size_t i = 0; i < segment.len; i++)
        if (segment.ptr[i] <= ' ' || segment.ptr[i] >= 0x7f)
            return false;
    return true;
}

const char *prefix_for_path(struct arena *arena, struct slice path)
{
    SCOPED(buf_free) struct buf pattern = {0};
    struct slice rest = slice_from(path, 1), segment;
    for (size_t depth = 0;; depth++) {
        bool has_more = slice_cut(rest, '/', &segment, &rest);
        buf_add_byte(&pattern, '/');
        if (depth == DEPTH_LIMIT || buf_len(&pattern) + segment.len > LENGTH_LIMIT ||
            !is_visible_ascii(segment)) {
            buf_add_text(&pattern, "**");
            break;
        }
        if (is_id(segment))
            buf_add_byte(&pattern, '*');
        else
            path_add_pattern(&pattern, segment);
        if (!has_more)
            break;
    }
    return arena_text(arena, buf_slice(&pattern));
}

/* A slash sorts first, so that a folder and all beneath it stand together. */
static int compare(const void *a, const void *b)
{
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    for (; *first && *first == *second; first++)
        second++;
    return (*first == '/' ? 1 : *first) - (*second == '/' ? 1 : *second);
}

/* Its first `depth` segments, or false where it has fewer. */
static bool folder_of(const char *pattern, size_t depth, struct slice *folder)
{
    size_t length = 0;
    for (; depth && pattern[length]; depth--)
        length += 1 + strcspn(pattern + length + 1, "/");
    *folder = slice_make(pattern, length);
    return depth == 0;
}

static void join_at(struct arena *arena, struct strings *patterns, size_t depth)
{
    size_t kept = 0;
    for (size_t i = 0, end; i < patterns->count; i = end) {
        struct slice folder, other;
        bool has_folder = folder_of(patterns->items[i], depth, &folder);
        for (end = i + 1; has_folder && end < patterns->count; end++)
            if (!folder_of(patterns->items[end], depth, &other) || !slice_equal(folder, other))
                break;
        bool is_still_many = kept + patterns->count - i > PREFIX_LIMIT;
        end = is_still_many ? end : i + 1;
        patterns->items[kept++] =
            end - i > 1 ? arena_format(arena, "%.*s/**", SLICE_ARGS(folder)) : patterns->items[i];
    }
    patterns->count = kept;
}

void prefixes_shorten(struct arena *arena, struct strings *patterns)
{
    if (patterns->count)
        qsort((void *)patterns->items, patterns->count, sizeof *patterns->items, compare);
    for (size_t depth = DEPTH_LIMIT + 1; depth-- > 0 && patterns->count > PREFIX_LIMIT;)
        join_at(arena, patterns, depth);
}
