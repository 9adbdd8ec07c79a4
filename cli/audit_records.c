#include "cli/audit_records.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define NEWEST_LIMIT 1000000

static bool read_time(struct call *call, const char *option, int64_t *wall_ms)
{
    const char *text = call_value(call, option);
    if (!text || query_parse_time(slice_of(text), wall_ms))
        return true;
    call_wrong(call, "--%s takes a date (2026-01-31), an RFC 3339 time or an age (1h), not %s",
               option, text);
    return false;
}

static bool read_events(struct call *call, uint32_t *events)
{
    struct strings given = call_values(call, "event");
    for (size_t i = 0; i < given.count; i++) {
        if (!query_parse_events(slice_of(given.items[i]), events)) {
            call_wrong(call, "--event takes names such as request, response or dns, not %s",
                       given.items[i]);
            return false;
        }
    }
    return true;
}

static bool read_newest(struct call *call, struct query_setup *setup)
{
    const char *text = call_value(call, "last");
    uint64_t count = 0;
    if (text && !slice_to_number(slice_of(text), NEWEST_LIMIT, &count)) {
        call_wrong(call, "--last takes a number up to %d, not %s", NEWEST_LIMIT, text);
        return false;
    }
    setup->newest = count;
    setup->skips_past = text && count == 0;
    return true;
}

bool audit_read_options(struct call *call, struct query_setup *setup)
{
    *setup = (struct query_setup){.follows = call_has(call, "follow"),
                                  .filter = {.sandbox = call_value(call, "sandbox"),
                                             .secret = call_value(call, "secret"),
                                             .host = call_value(call, "host"),
                                             .id = call_value(call, "id"),
                                             .chain = call_value(call, "chain"),
                                             .only_denied = call_has(call, "denied")}};
    if (!read_time(call, "since", &setup->filter.since_ms) ||
        !read_time(call, "until", &setup->filter.until_ms) ||
        !read_events(call, &setup->filter.events) || !read_newest(call, setup))
        return false;
    setup->state = call_state(call, NULL, false);
    if (setup->state && access(setup->state, F_OK) != 0)
        say("there is no log in %s yet", setup->state);
    return setup->state != NULL;
}

/* False once nobody reads the output any more. */
static bool wait_for_more(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return fflush(stdout) == 0 && poll(&output, 1, QUERY_POLL_MS) <= 0;
}

int audit_each_record(const struct query_setup *setup,
                      void (*each)(const struct entry *entry, void *context), void *context)
{
    SCOPED(query_close) struct query *query = query_open(setup);
    struct error error, said = {""};
    for (bool goes_on = true; goes_on && !ferror(stdout);) {
        const struct entry *entry = NULL;
        enum query_step step = query_next(query, &entry, &error);
        if (step == QUERY_ENTRY) {
            each(entry, context);
        } else if (step == QUERY_END) {
            goes_on = setup->follows && wait_for_more();
        } else if (step == QUERY_FAILED && strcmp(error.text, said.text) != 0) {
            say("%s", error.text);
            said = error;
        }
    }
    uint64_t damaged = query_damaged_lines(query);
    if (damaged)
        say("lines left out because they are not records: %" PRIu64 "; run `postern audit verify`",
            damaged);
    return damaged || said.text[0] ? EXIT_NO : EXIT_OK;
}

void audit_print_line(struct buf *line)
{
    buf_add_byte(line, '\n');
    fwrite(buf_data(line), 1, buf_len(line), stdout);
    buf_clear(line);
}
