#include "proxy/inference/listing.h"

#include "proxy/inference/route.h"
#include "proxy/json/edit.h"

#define LISTING_NESTING 64

struct filter {
    const struct policy *policy;
    enum api api;
    struct json_edits edits;
    struct json first, last; /* the names of the entries kept */
};

static struct json entry_name(struct json entry)
{
    static const char *const keys[] = {"id", "slug", "name"};
    struct json name = {0};
    for (size_t i = 0; i < COUNT(keys) && name.type != JSON_IS_STRING; i++)
        name = json_get(entry, keys[i]);
    return name;
}

static bool is_allowed(const struct filter *filter, struct json name)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct route_question question = {.api = filter->api, .model = json_decoded(name, &arena)};
    slice_skip(&question.model, "models/");
    struct route_choice choice = {0};
    struct refusal refusal;
    return route_choose(filter->policy, &question, &arena, &choice, &refusal);
}

static bool filter_list(struct filter *filter, struct json list)
{
    if (list.type != JSON_IS_ARRAY)
        return false;
    for (struct json_cursor entry = {0}; json_next(list, &entry);) {
        struct json name = entry_name(entry.value);
        if (!is_allowed(filter, name)) {
            json_remove(&filter->edits, &entry);
            continue;
        }
        filter->first = filter->first.type ? filter->first : name;
        filter->last = name;
    }
    return true;
}

static void move_cursor(struct filter *filter, struct json cursor, struct json name)
{
    if (cursor.type)
        json_replace(&filter->edits, cursor, name.type ? name.text : SLICE("null"));
}

static bool filter_root(struct filter *filter, struct json root)
{
    bool has_list = filter_list(filter, root);
    has_list = filter_list(filter, json_get(root, "models")) || has_list;
    has_list = filter_list(filter, json_get(root, "data")) || has_list;
    move_cursor(filter, json_get(root, "first_id"), filter->first);
    /* The next page starts after `last_id`, so while there is one that must stay. */
    if (json_get(root, "has_more").type != JSON_IS_TRUE)
        move_cursor(filter, json_get(root, "last_id"), filter->last);
    /* Gemini leaves an empty list out, and Ollama makes it null. */
    bool is_empty = json_get(root, "data").type == JSON_IS_NULL ||
                    (root.type == JSON_IS_OBJECT && !json_next(root, &(struct json_cursor){0}));
    return has_list || is_empty;
}

bool listing_filter(const struct policy *policy, enum api api, struct slice body, struct buf *out,
                    struct refusal *refusal)
{
    struct filter filter = {.policy = policy, .api = api};
    struct json_document document;
    struct error error;
    bool is_read = json_parse(&document, body, LISTING_NESTING, &error) &&
                   filter_root(&filter, document.root) && !document.ambiguous_key &&
                   !filter.edits.is_overfull;
    if (is_read)
        json_edits_apply(&filter.edits, body, out);
    json_edits_free(&filter.edits);
    json_document_free(&document);
    return is_read || refuse(refusal, REASON_UPSTREAM_UNREADABLE,
                             "The provider's reply is not a list of models, so it cannot be "
                             "filtered.");
}
