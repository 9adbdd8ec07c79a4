/* Finding placeholders in text, at a cost that does not depend on how many there are. Each is
 * indexed by the last bytes of its random part, since shapes may share all the rest. */
#include "proxy/secrets/contents.h"

#define ANCHOR_SIZE sizeof(uint64_t)

static size_t place_of(const struct placeholder_index *index, const char *anchor)
{
    uint64_t word;
    memcpy(&word, anchor, sizeof word);
    return (size_t)(word * UINT64_C(0x9e3779b97f4a7c15) >> index->shift);
}

static size_t place_after(const struct placeholder_index *index, size_t place)
{
    return (place + 1) & (size_t)(UINT64_MAX >> index->shift);
}

/* How much of a shape follows its last mark. */
static size_t suffix_length(const char *shape)
{
    struct slice rest = slice_of(shape), mark = SLICE(PLACEHOLDER_MARK);
    for (size_t at = slice_find(rest, mark); at != NOT_FOUND; at = slice_find(rest, mark))
        rest = slice_from(rest, at + mark.len);
    return rest.len;
}

static void index_part(struct placeholder_index *index, struct key_part *part)
{
    if (part->placeholder.len < ANCHOR_SIZE)
        return;
    size_t last = part->placeholder.len - ANCHOR_SIZE;
    part->anchor_at = last - size_min(last, suffix_length(part->key->binding->placeholder));
    size_t place = place_of(index, part->placeholder.ptr + part->anchor_at);
    while (index->places[place])
        place = place_after(index, place);
    index->places[place] = part;
}

void keyring_index_placeholders(struct keyring *keyring)
{
    unsigned bits = 6;
    while (((size_t)1 << bits) < keyring->key_count * 32)
        bits++;
    keyring->index.shift = 64 - bits;
    keyring->index.places = arena_new(&keyring->arena, (size_t)1 << bits, sizeof(void *));
    for (size_t i = 0; i < keyring->key_count; i++)
        for (size_t part = 0; part < PART_COUNT; part++)
            index_part(&keyring->index, &keyring->keys[i].parts[part]);
}

static bool is_anchored_at(const struct key_part *part, struct slice text, size_t at)
{
    return at >= part->anchor_at &&
           slice_equal(slice_head(slice_from(text, at - part->anchor_at), part->placeholder.len),
                       part->placeholder);
}

const struct key_part *keyring_find(const struct keyring *keyring, struct slice text, size_t *at)
{
    const struct placeholder_index *index = &keyring->index;
    for (size_t i = 0; keyring->key_count && i + ANCHOR_SIZE <= text.len; i++) {
        for (size_t place = place_of(index, text.ptr + i); index->places[place];
             place = place_after(index, place)) {
            if (is_anchored_at(index->places[place], text, i)) {
                *at = i - index->places[place]->anchor_at;
                return index->places[place];
            }
        }
    }
    return NULL;
}
