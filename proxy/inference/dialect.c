#include "proxy/inference/dialect.h"

#include <ctype.h>

#include "base/encoding.h"
#include "proxy/inference/route.h"

static const struct dialect *const dialects[API_COUNT] = {
    [API_OPENAI] = &dialect_openai,   [API_ANTHROPIC] = &dialect_anthropic,
    [API_GEMINI] = &dialect_gemini,   [API_AZURE] = &dialect_azure,
    [API_BEDROCK] = &dialect_bedrock,
};

const struct dialect *dialect_of(enum api api)
{
    return dialects[api];
}

bool words_contain(const char *const *words, struct slice word)
{
    for (; words && *words; words++)
        if (slice_is(word, *words))
            return true;
    return false;
}

static bool is_plain_name(struct slice name, const char *marks)
{
    for (size_t i = 0; i < name.len; i++) {
        char c = name.ptr[i];
        if (!isalnum((unsigned char)c) && (!c || (!strchr("._-@", c) && !strchr(marks, c))))
            return false;
    }
    return name.len && name.ptr[0] != '.' && slice_find(name, SLICE("..")) == NOT_FOUND;
}

static bool match_pattern(const char *pattern, struct slice path, struct path_match *match)
{
    const char *open = strchr(pattern, '{'), *close = strchr(pattern, '}');
    match->model = match->id = SLICE("");
    if (!open || !close)
        return slice_is(path, pattern);
    size_t before = (size_t)(open - pattern), after = strlen(close + 1);
    if (path.len <= before + after || memcmp(path.ptr, pattern, before) != 0 ||
        !slice_ends(path, close + 1))
        return false;
    struct slice name = slice_make(path.ptr + before, path.len - before - after);
    if (slice_starts(slice_of(open), "{id}")) {
        match->id = name;
        return is_plain_name(name, "");
    }
    match->model = name;
    return slice_find_byte(name, '/') == NOT_FOUND;
}

static bool match_operation(const struct operation *operation, struct slice method,
                            struct path_match *match)
{
    for (; operation && operation->path; operation++) {
        if (slice_is(method, operation->method) &&
            match_pattern(operation->path, match->rest, match)) {
            match->operation = operation;
            return true;
        }
    }
    return false;
}

static bool match_after(const char *prefix, struct slice method, struct slice path,
                        struct path_match *match)
{
    match->prefix = prefix;
    match->rest = path;
    return slice_skip(&match->rest, prefix) &&
           (match_operation(match->dialect->operations, method, match) ||
            match_operation(match->dialect->inherited_operations, method, match));
}

static bool match_prefixed(struct slice method, struct slice path, struct path_match *match)
{
    for (const char *const *prefix = match->dialect->prefixes; *prefix; prefix++)
        if (match_after(*prefix, method, path, match))
            return true;
    return false;
}

static bool match_at_provider(const struct provider *provider, const struct head *request,
                              struct path_match *match)
{
    struct slice path = head_path(request);
    return slice_skip(&path, provider->base_path) &&
           (match_prefixed(request->method, path, match) ||
            match_after("", request->method, path, match));
}

/* Several APIs share a path such as /v1/models. Each of these outweighs all before it. */
enum evidence {
    HAS_PROVIDER = 1 << 0,
    HAS_PROVIDER_AT_HOST = 1 << 1,
    HAS_TELLTALE = 1 << 2,
    HAS_OPERATION = 1 << 3,
};

static unsigned weigh(const struct policy *policy, const struct head *request,
                      struct path_match *match)
{
    unsigned evidence = 0;
    for (size_t i = 0; policy && i < policy->inference.providers.count; i++) {
        const struct provider *provider = &policy->inference.providers.items[i];
        if (provider->api != match->dialect->api)
            continue;
        evidence |= HAS_PROVIDER;
        if (!provider_is_at(provider, request->host, request->port))
            continue;
        evidence |= HAS_PROVIDER_AT_HOST;
        if (!match->operation && match_at_provider(provider, request, match))
            evidence |= HAS_OPERATION;
    }
    if (!match->operation && match_prefixed(request->method, head_path(request), match))
        evidence |= HAS_OPERATION;
    for (const char *const *name = match->dialect->telltale_fields; name && *name; name++)
        if (fields_find(&request->fields, *name))
            evidence |= HAS_TELLTALE;
    return evidence;
}

struct path_match dialect_match(const struct policy *policy, const struct head *request)
{
    struct path_match best = {.dialect = &dialect_openai};
    unsigned most = 0;
    for (size_t i = 0; i < API_COUNT; i++) {
        struct path_match match = {.dialect = dialects[i]};
        unsigned evidence = weigh(route_policy(policy), request, &match);
        if (evidence > most) {
            most = evidence;
            best = match;
        }
    }
    return best;
}

bool dialect_admit(const struct path_match *match, const struct head *request, struct arena *arena,
                   struct slice *model, struct refusal *refusal)
{
    struct slice path = head_path(request);
    if (!match->operation &&
        (slice_ends(path, "/batches") || slice_ends(path, "GenerateContent")) &&
        slice_is(request->method, "POST"))
        return refuse(refusal, REASON_REQUEST_NOT_ALLOWED,
                      "This batch is refused, because its items cannot each be judged. Make the "
                      "calls one by one.");
    if (!match->operation)
        return refuse(refusal, REASON_REQUEST_NOT_ALLOWED,
                      "%.*s %.*s is not an inference call, and the policy's inference section lets "
                      "only those reach this host.",
                      SLICE_ARGS(slice_head(request->method, 32)),
                      SLICE_ARGS(slice_head(path, 200)));
    *model = SLICE("");
    if (match->model.len == 0)
        return true;
    SCOPED(buf_free) struct buf decoded = {0};
    bool is_decoded = percent_decode(&decoded, match->model);
    *model = arena_copy(arena, buf_slice(&decoded));
    if (!is_decoded || !is_plain_name(*model, match->dialect->model_marks))
        return refuse(refusal, REASON_BAD_REQUEST, "The path does not hold a model's name.");
    return true;
}

static bool base_has_prefix(const struct dialect *dialect, struct slice base)
{
    /* On Vertex AI the version comes first, and the publisher last. */
    if (dialect->is_prefix_in_base_url || slice_find(base, SLICE("/publishers/")) != NOT_FOUND)
        return true;
    for (const char *const *prefix = dialect->prefixes; *prefix; prefix++)
        if (slice_ends(base, *prefix))
            return true;
    return false;
}

void dialect_add_path(struct buf *out, const struct path_match *match,
                      const struct provider *provider, struct slice model)
{
    buf_add_text(out, provider->base_path);
    if (!base_has_prefix(match->dialect, slice_of(provider->base_path)))
        buf_add_text(out, *match->prefix ? match->prefix : match->dialect->prefixes[0]);
    if (model.len == 0 || match->model.len == 0) {
        buf_add(out, match->rest);
        return;
    }
    size_t before = (size_t)(match->model.ptr - match->rest.ptr);
    buf_add(out, slice_head(match->rest, before));
    percent_encode(out, model);
    buf_add(out, slice_from(match->rest, before + match->model.len));
}
