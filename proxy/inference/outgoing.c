/* Writes a judged call as one provider is to get it. */
#include <inttypes.h>

#include "base/encoding.h"
#include "base/text.h"
#include "policy/known.h"
#include "proxy/inference/call.h"
#include "proxy/inference/openai.h"

/* Credentials; what picks the account that pays; and what makes a server read the request, or
 * write the reply, otherwise than was judged. */
static const char *const dropped_fields[] = {
    "authorization",          "x-api-key",      "api-key",
    "x-goog-api-key",         "private-token",  "cookie",
    "x-amz-security-token",   "x-amz-date",     "x-amz-content-sha256",
    "openai-organization",    "openai-project", "x-goog-user-project",
    "x-http-method-override", "x-http-method",  "x-method-override",
    "x-original-url",         "x-rewrite-url",  "azureml-model-deployment",
    "x-goog-fieldmask",       "range",          "if-none-match",
    "if-modified-since",
};

static const char *const body_fields[] = {"content-encoding", "content-md5", "content-digest",
                                          "repr-digest", "digest"};

static void note(const struct call *call, struct outgoing *outgoing, const char *change)
{
    strings_add(call->arena, &outgoing->changes, change);
}

static void note_value(const struct call *call, struct outgoing *outgoing, const char *name,
                       struct slice value)
{
    SCOPED(buf_free) struct buf text = {0};
    buf_printf(&text, "%s=", name);
    text_add_printable(&text, value);
    if (!strings_contain(&outgoing->changes, buf_slice(&text)))
        note(call, outgoing, buf_text(&text));
}

static void note_route(const struct call *call, size_t index, struct outgoing *outgoing)
{
    const struct destination *destination = &call->legs[index].destination;
    const struct head *request = call->request;
    bool is_elsewhere = host_is_inference(request->host)
                            ? call->is_routed
                            : !provider_is_at(destination->provider, request->host, request->port);
    if (index)
        note(call, outgoing, "fallback");
    if (index || is_elsewhere)
        note_value(call, outgoing, "provider", slice_of(destination->provider->name));
    if (!slice_equal(destination->model, call->model))
        note_value(call, outgoing, "model", destination->model);
}

/* A parameter can carry a key, name a model or hide the usage, so only known ones pass. */
static void add_query(const struct call *call, struct outgoing *outgoing, struct buf *target)
{
    struct slice rest = head_query(call->request), parameter, name, value;
    SCOPED(buf_free) struct buf decoded = {0};
    char separator = '?';
    bool has_dropped = false;
    while (slice_next(&rest, '&', &parameter)) {
        slice_cut(parameter, '=', &name, &value);
        buf_clear(&decoded);
        if (percent_decode(&decoded, name) && slice_find_byte(parameter, ';') == NOT_FOUND &&
            words_contain(call->match.dialect->query_names, buf_slice(&decoded))) {
            buf_add_byte(target, separator);
            buf_add(target, parameter);
            separator = '&';
        } else if (name.len && !slice_is(name, "key")) {
            has_dropped = true;
        }
    }
    if (has_dropped)
        note(call, outgoing, "query");
}

static bool says_json(const struct fields *fields)
{
    struct slice type, parameters;
    bool has_parameters = slice_cut(fields_value(fields, "content-type"), ';', &type, &parameters);
    return fields_count(fields, "content-type") == 1 &&
           slice_is_nocase(slice_trim(type), "application/json") &&
           (!has_parameters || slice_is_nocase(slice_trim(parameters), "charset=utf-8"));
}

static void write_head(const struct call *call, const struct destination *destination,
                       struct outgoing *outgoing)
{
    SCOPED(buf_free) struct buf target = {0};
    bool is_renamed = !slice_equal(destination->model, call->model);
    dialect_add_path(&target, &call->match, destination->provider,
                     is_renamed ? destination->model : SLICE(""));
    add_query(call, outgoing, &target);
    struct head *head = &outgoing->head;
    *head = (struct head){
        .method = call->request->method,
        .host = slice_of(destination->provider->host),
        .port = destination->provider->port,
        .uses_tls = destination->provider->uses_tls,
        .target = arena_copy(call->arena, buf_slice(&target)),
        .fields = fields_copy(call->arena, &call->request->fields),
    };
    for (size_t i = 0; i < COUNT(dropped_fields); i++)
        fields_remove(&head->fields, dropped_fields[i]);
    /* The reply has to be read. */
    fields_set(call->arena, &head->fields, "Accept-Encoding", SLICE("identity"));
    /* One text can be both JSON and a form, with another model in each reading. */
    if (call->match.operation->review && !says_json(&head->fields)) {
        fields_set(call->arena, &head->fields, "Content-Type", SLICE("application/json"));
        note(call, outgoing, "content_type");
    }
}

static void rename_models(const struct call *call, const struct leg *leg, struct json_edits *edits,
                          struct outgoing *outgoing)
{
    SCOPED(buf_free) struct buf name = {0};
    SCOPED(buf_free) struct buf quoted = {0};
    for (size_t i = 0; i < call->review.mention_count; i++) {
        const struct mention *mention = &call->review.mentions[i];
        if (slice_equal(mention->name, leg->names[i]))
            continue;
        buf_clear(&name);
        buf_clear(&quoted);
        buf_printf(&name, "%s%.*s", mention->prefix, SLICE_ARGS(leg->names[i]));
        text_add_json(&quoted, buf_slice(&name));
        json_replace(edits, mention->value, buf_slice(&quoted));
        note_value(call, outgoing, "model", leg->names[i]);
    }
}

static void lower_caps(const struct call *call, const struct provider *provider,
                       struct json_edits *edits, struct outgoing *outgoing)
{
    struct lowering lowering = {0};
    for (size_t i = 0; i < call->review.cap_count; i++)
        cap_lower(&call->review.caps[i], call->cap_limit, openai_chat_cap_key(provider), edits,
                  &lowering);
    if (lowering.has_lowered_output)
        note(call, outgoing,
             arena_format(call->arena, "max_output_tokens=%" PRIu64, call->cap_limit));
    if (lowering.has_lowered_thinking)
        note(call, outgoing, "thinking_budget");
}

static void write_body(const struct call *call, const struct leg *leg, struct outgoing *outgoing,
                       struct buf *body)
{
    const struct review *review = &call->review;
    SCOPED(json_edits_free) struct json_edits edits = {0};
    json_edits_copy(&edits, &review->edits);
    rename_models(call, leg, &edits, outgoing);
    lower_caps(call, leg->destination.provider, &edits, outgoing);
    for (size_t i = 0; i < review->changes.count; i++)
        note(call, outgoing, review->changes.items[i]);
    if (review->stream_body.type &&
        openai_ask_for_usage(leg->destination.provider, review->stream_body, &edits))
        note(call, outgoing, "include_usage");
    outgoing->has_new_body = !json_edits_are_empty(&edits);
    if (outgoing->has_new_body)
        json_edits_apply(&edits, call->body, body);
}

void call_write(struct call *call, size_t leg, struct outgoing *outgoing, struct buf *body)
{
    *outgoing = (struct outgoing){0};
    note_route(call, leg, outgoing);
    write_body(call, &call->legs[leg], outgoing, body);
    write_head(call, &call->legs[leg].destination, outgoing);
    for (size_t i = 0; outgoing->has_new_body && i < COUNT(body_fields); i++)
        fields_remove(&outgoing->head.fields, body_fields[i]);
}
