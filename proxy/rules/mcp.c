#include "proxy/rules/mcp.h"

#include "proxy/json/json.h"

#define CALL_METHOD "tools/call"

enum {
    NAME_LIMIT = 256,
    TOOL_COUNT_LIMIT = 256,
};

struct reading {
    struct arena *arena;
    struct strings *tools;
    struct buf text;
    struct refusal *refusal;
};

static bool unreadable(const struct reading *reading, const char *why)
{
    return refuse(reading->refusal, REASON_REQUEST_NOT_ALLOWED,
                  "an mcp rule cannot read this request: %s", why);
}

/* Printable ASCII has one reading: nothing in it is trimmed, folded or normalised away. */
static bool is_plain_name(struct slice name)
{
    for (size_t i = 0; i < name.len; i++)
        if ((uint8_t)name.ptr[i] < ' ' || (uint8_t)name.ptr[i] > '~')
            return false;
    return name.len > 0 && name.len <= NAME_LIMIT && slice_trim(name).len == name.len;
}

/* Valid until the next call; empty for what is not a string. */
static struct slice text_of(struct reading *reading, struct json string)
{
    buf_clear(&reading->text);
    if (string.type == JSON_IS_STRING)
        json_add_decoded(&reading->text, string, 2 * (size_t)NAME_LIMIT);
    return buf_slice(&reading->text);
}

/* Tools/Call and tools.call, which a lenient server might run. */
static bool resembles_call(struct slice method)
{
    struct slice rest = SLICE("toolscall");
    for (size_t i = 0; i < method.len; i++) {
        char byte = ascii_lower(method.ptr[i]);
        if (byte >= 'a' && byte <= 'z' && !slice_skip(&rest, (char[]){byte, '\0'}))
            return false;
    }
    return rest.len == 0;
}

static bool add_tool(struct reading *reading, struct slice name)
{
    char text[NAME_LIMIT + 1];
    if (!is_plain_name(name) || !slice_to_text(name, text, sizeof text))
        return unreadable(reading, "a call does not name its tool in plain ASCII");
    if (strings_contain(reading->tools, name))
        return true;
    if (reading->tools->count == TOOL_COUNT_LIMIT)
        return unreadable(reading, "it calls too many tools");
    strings_add(reading->arena, reading->tools, text);
    return true;
}

static bool read_message(struct reading *reading, struct json message)
{
    if (message.type != JSON_IS_OBJECT)
        return unreadable(reading, "a message is not a JSON object");
    struct json method = json_get(message, "method");
    if (method.type == JSON_IS_ABSENT)
        return true; /* an answer to the server */
    struct slice name = text_of(reading, method);
    if (slice_is(name, CALL_METHOD))
        return add_tool(reading, text_of(reading, json_get(json_get(message, "params"), "name")));
    return (is_plain_name(name) && !resembles_call(name)) ||
           unreadable(reading, "a method's name is not plain");
}

static bool read_messages(struct reading *reading, struct slice body, size_t nesting_limit)
{
    SCOPED(json_document_free) struct json_document document = {0};
    struct error error;
    if (!json_parse(&document, body, nesting_limit, &error))
        return unreadable(reading, error.text);
    bool is_batch = document.root.type == JSON_IS_ARRAY;
    if (!is_batch && !read_message(reading, document.root))
        return false;
    for (struct json_cursor each = {0}; is_batch && json_next(document.root, &each);)
        if (!read_message(reading, each.value))
            return false;
    return !document.ambiguous_key ||
           unreadable(reading,
                      "a key is repeated, or spelled in a way that servers read differently");
}

/* Clients may repeat the call in header fields, and a router may go by those. */
static bool read_mirror(struct reading *reading, const struct fields *fields)
{
    if (fields_count(fields, "mcp-method") > 1 || fields_count(fields, "mcp-name") > 1)
        return unreadable(reading, "Mcp-Method or Mcp-Name is repeated");
    const struct field *name = fields_find(fields, "mcp-name");
    bool is_call = reading->tools->count || resembles_call(fields_value(fields, "mcp-method"));
    return !name || !is_call || add_tool(reading, name->value);
}

bool mcp_read(const struct head *head, struct slice body, const struct limits *limits,
              struct arena *arena, struct strings *tools, struct refusal *refusal)
{
    struct reading reading = {.arena = arena, .tools = tools, .refusal = refusal};
    bool needs_message = body.len || slice_is_nocase(head->method, "POST");
    bool is_read = (!needs_message || read_messages(&reading, body, limits->nesting)) &&
                   read_mirror(&reading, &head->fields);
    buf_free(&reading.text);
    return is_read;
}
