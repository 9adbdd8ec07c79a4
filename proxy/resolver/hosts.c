#include "proxy/resolver/hosts.h"

#include "base/clock.h"
#include "policy/match.h"

struct entry {
    struct address *items;
    size_t count;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

/* Empty at the end of the line. */
static struct slice next_word(struct slice *line)
{
    while (line->len && is_blank(line->ptr[0]))
        *line = slice_from(*line, 1);
    size_t length = 0;
    while (length < line->len && !is_blank(line->ptr[length]))
        length++;
    struct slice word = slice_head(*line, length);
    *line = slice_from(*line, length);
    return word;
}

static void add(struct hosts *hosts, struct slice name, const struct address *address)
{
    struct entry *entry = table_get(&hosts->names, name);
    if (!entry) {
        entry = arena_new(&hosts->arena, 1, sizeof *entry);
        table_put(&hosts->names, name, entry);
    }
    entry->items = arena_extend(&hosts->arena, entry->items, entry->count, sizeof *address);
    entry->items[entry->count++] = *address;
}

void hosts_parse(struct hosts *hosts, struct slice text)
{
    for (struct slice line, comment; slice_next(&text, '\n', &line);) {
        slice_cut(line, '#', &line, &comment);
        struct address address;
        if (!address_parse(next_word(&line), &address))
            continue;
        struct host host;
        for (struct slice word; (word = next_word(&line)).len;)
            if (host_normalise(word, &host))
                add(hosts, slice_of(host.name), &address);
    }
}

bool hosts_find(const struct hosts *hosts, struct slice host, struct answer *answer)
{
    const struct entry *entry = table_get(&hosts->names, host);
    if (!entry)
        return false;
    *answer = (struct answer){.result = ANSWER_FOUND, .lifetime_ms = 5 * SECOND_MS};
    for (size_t i = 0; i < entry->count; i++)
        answer_add(answer, &entry->items[i]);
    return true;
}

void hosts_free(struct hosts *hosts)
{
    table_free(&hosts->names);
    arena_free(&hosts->arena);
}
