/* The log's parsers. The input is read as a file's lines, as anchors, as a cursor, and as the
 * fields that an egress sends: whatever the auditor makes of those must read back. */
#include <jansson.h>

#include "audit/chain_check.h"
#include "audit/fields.h"
#include "audit/formats.h"
#include "audit/query.h"
#include "audit/usage.h"

static void require(bool holds)
{
    if (!holds)
        __builtin_trap();
}

static void require_json(struct buf *text)
{
    json_error_t error;
    json_t *value =
        json_loadb(buf_data(text), buf_len(text), JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    require(value || json_error_code(&error) == json_error_numeric_overflow ||
            json_error_code(&error) == json_error_null_byte_in_key);
    json_decref(value);
    buf_clear(text);
}

static void format_every_way(const struct entry *entry)
{
    SCOPED(buf_free) struct buf out = {0};
    SCOPED(usage_table_free) struct usage_table usage = {0};
    format_ocsf(entry, &out);
    require_json(&out);
    format_otlp_record(entry, &out);
    require_json(&out);
    usage_table_add(&usage, entry);
    format_table_row(entry, &out);
    format_csv_row(entry, &out);
    format_syslog(entry, "-", &out);
    for (size_t i = 0; i < buf_len(&out); i++)
        require((uint8_t)out.memory[i] >= ' ');
}

static void read_as_log(struct slice rest)
{
    static const struct public_key key;
    static const struct log_file file = {.chain = "c", .first_seq = 1};
    SCOPED(chain_check_free) struct chain_check check = {.key = &key};
    SCOPED(anchors_free) struct anchors anchors = {0};
    bool goes_on = true;
    chain_check_file(&check, &file);
    for (struct slice line, after; slice_cut(rest, '\n', &line, &after); rest = after) {
        struct entry entry;
        if (entry_parse(line, &entry))
            format_every_way(&entry);
        uint64_t before = anchors.count;
        require(anchors_add(&anchors, line) == (anchors.count > before));
        goes_on = goes_on && chain_check_line(&check, line);
    }
    chain_check_file_end(&check, rest, true);
    chain_check_end(&check, false);
    require(check.fault.kind || check.warning.kind); /* nothing is signed with this key */
}

static void read_as_fields(struct slice input)
{
    SCOPED(buf_free) struct buf line = {0};
    struct fields fields;
    struct entry entry;
    if (!fields_decode(input, SENDER_SUPERVISOR, &fields))
        return;
    buf_printf(&line,
               "{\"v\":1,\"chain\":\"c\",\"seq\":1,\"time\":\"2026-01-31T09:30:00.250Z\","
               "\"event\":\"request\",\"prev\":\"%064d\"",
               0);
    fields_add_json(&fields, &line);
    buf_add_byte(&line, '}');
    require(entry_parse(buf_slice(&line), &entry));
    format_every_way(&entry);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = slice_make(data, size);
    SCOPED(query_close) struct query *query = query_open(&(struct query_setup){.state = ""});
    SCOPED(buf_free) struct buf saved = {0};
    read_as_log(input);
    read_as_fields(input);
    if (query_restore(query, input))
        query_save(query, &saved);
    return 0;
}
