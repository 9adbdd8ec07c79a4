#include "proxy/inference/call.h"

#define BYTES_PER_TOKEN 4
#define TOKENS_PER_MEDIUM 1600 /* about what a full-size image takes */

bool call_costs(const struct call *call)
{
    enum operation_kind kind = call->match.operation->kind;
    return kind == OPERATION_SPEND || kind == OPERATION_BATCH;
}

static struct route_question question_for(const struct call *call, struct slice model)
{
    return (struct route_question){call->match.dialect->api, call->request->host,
                                   call->request->port, model};
}

static bool choose(const struct call *call, struct route_choice *choice, struct refusal *refusal)
{
    struct route_question question = question_for(call, call->model);
    if (call->model.len)
        return route_choose(call->policy, &question, call->arena, choice, refusal);
    return route_choose_provider(call->policy, &question, call->earlier_provider, call->arena,
                                 choice, refusal);
}

bool call_begin(struct call *call, const struct policy *policy, const struct head *request,
                struct arena *arena, struct refusal *refusal)
{
    *call = (struct call){.policy = policy,
                          .request = request,
                          .arena = arena,
                          .match = dialect_match(policy, request),
                          .cap_limit = NO_CAP};
    if (request->upgrade.len) {
        refusal_set(refusal, REASON_REQUEST_NOT_ALLOWED,
                    "Model calls over a WebSocket cannot be judged. Use plain HTTP.");
        refusal->status = 426;
        return false;
    }
    return dialect_admit(&call->match, request, arena, &call->model, refusal);
}

static bool review_body(struct call *call, size_t nesting_limit, struct refusal *refusal)
{
    struct error error;
    if (!json_parse(&call->document, call->body, nesting_limit, &error))
        return refuse(refusal, REASON_BAD_REQUEST, "The body is not JSON: %s.", error.text);
    if (call->document.root.type != JSON_IS_OBJECT)
        return refuse(refusal, REASON_BAD_REQUEST, "The body is not a JSON object.");
    struct review *review = &call->review;
    refusal->reason = REASON_NONE;
    *review = (struct review){
        .policy = call->policy, .arena = call->arena, .refusal = refusal, .model = call->model};
    call->match.operation->review(review, call->document.root);
    review->refusal = NULL;
    call->model = review->model;
    if (call->document.ambiguous_key)
        return refuse(refusal, REASON_BAD_REQUEST,
                      "The body repeats the key `%s` or spells it in another way, so the provider "
                      "might read it otherwise than postern does.",
                      call->document.ambiguous_key);
    if (refusal->reason != REASON_NONE)
        return false;
    if (call->model.len == 0)
        return refuse(refusal, REASON_BAD_REQUEST, "The body names no model.");
    if (!json_edits_have_room(&review->edits))
        return refuse(refusal, REASON_TOO_LARGE, "The body has too many tools to remove.");
    return true;
}

static bool include_price(const struct call *call, struct leg *leg, struct slice model,
                          struct refusal *refusal)
{
    if (!call_costs(call) || price_include_model(&leg->price, call->policy, model))
        return true;
    return refuse(refusal, REASON_MODEL_NOT_ALLOWED,
                  "The model %.*s has no price, and the budget is in dollars. To allow it, add it "
                  "under inference.prices, beside that budget.",
                  SLICE_ARGS(slice_head(model, 200)));
}

/* A further model in the body goes where the call goes, so it must be allowed there. */
static bool place_model(const struct call *call, const struct provider *provider,
                        struct slice *model, struct refusal *refusal)
{
    SCOPED(arena_free) struct arena scratch = {0};
    struct route_question question = question_for(call, *model);
    struct route_choice choice;
    if (!route_choose(call->policy, &question, &scratch, &choice, refusal))
        return false;
    for (size_t i = 0; i < choice.count; i++) {
        if (choice.items[i].provider == provider) {
            *model = choice.items[i].model;
            return true;
        }
    }
    return refuse(refusal, REASON_MODEL_NOT_ALLOWED,
                  "The model %.*s goes to another provider than %s, so it cannot be part of this "
                  "call.",
                  SLICE_ARGS(slice_head(*model, 200)), provider->name);
}

static bool check_leg(const struct call *call, struct leg *leg, struct refusal *refusal)
{
    if (!include_price(call, leg, leg->destination.model, refusal))
        return false;
    leg->names = arena_new(call->arena, call->review.mention_count, sizeof *leg->names);
    for (size_t i = 0; i < call->review.mention_count; i++) {
        struct slice *name = &leg->names[i];
        *name = call->review.mentions[i].name;
        if (slice_equal(*name, call->model))
            *name = leg->destination.model;
        else if (!place_model(call, leg->destination.provider, name, refusal) ||
                 !include_price(call, leg, *name, refusal))
            return false;
    }
    return true;
}

/* A fallback that fails a check is left out; the first destination failing refuses the call. */
static bool plan_legs(struct call *call, struct refusal *refusal)
{
    struct route_choice choice;
    if (!choose(call, &choice, refusal))
        return false;
    call->is_routed = choice.is_routed;
    call->origin = choice.origin;
    call->legs = arena_new(call->arena, choice.count, sizeof *call->legs);
    for (size_t i = 0; i < choice.count; i++) {
        struct leg leg = {.destination = choice.items[i]};
        struct refusal unused;
        if (check_leg(call, &leg, i ? &unused : refusal))
            call->legs[call->leg_count++] = leg;
        else if (i == 0)
            return false;
    }
    return true;
}

static uint64_t policy_cap(const struct policy *policy)
{
    uint64_t cap = NO_CAP;
    for (; policy; policy = policy->ceiling)
        if (policy->inference.max_output_tokens)
            cap = count_min(cap, policy->inference.max_output_tokens);
    return cap;
}

static uint64_t tokens_times(uint64_t tokens, uint64_t copies)
{
    return tokens > TOKEN_LIMIT / copies ? TOKEN_LIMIT : tokens * copies;
}

static void estimate(struct call *call)
{
    const struct review *review = &call->review;
    uint64_t text = count_beyond(call->body.len, review->media_bytes);
    call->estimate.input =
        (text + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN +
        count_min(review->media_count * TOKENS_PER_MEDIUM, review->media_bytes / BYTES_PER_TOKEN);
    call->cap_limit = policy_cap(call->policy);
    for (size_t i = 0; i < review->cap_count; i++) {
        const struct cap *cap = &review->caps[i];
        uint64_t most = count_min(cap_stated(cap), call->cap_limit);
        uint64_t output = tokens_times(most == NO_CAP ? DEFAULT_OUTPUT_TOKENS : most, cap->copies);
        call->estimate.output = count_min(call->estimate.output + output, TOKEN_LIMIT);
        if (review->cap_count == 1 && cap_stated(cap) == NO_CAP)
            call->least_output = count_min(tokens_times(LEAST_OUTPUT_TOKENS, cap->copies), output);
    }
}

bool call_judge(struct call *call, struct slice body, size_t nesting_limit, struct refusal *refusal)
{
    call->body = body;
    if (call->match.operation->review) {
        if (!review_body(call, nesting_limit, refusal))
            return false;
    } else if (body.len && !slice_is(body, "{}")) {
        return refuse(refusal, REASON_BAD_REQUEST, "This request takes no body.");
    }
    if (!plan_legs(call, refusal))
        return false;
    if (call_costs(call))
        estimate(call);
    return true;
}

void call_fit(struct call *call, uint64_t granted_output)
{
    if (call->least_output == 0 || granted_output >= call->estimate.output)
        return;
    call->cap_limit = granted_output / call->review.caps[0].copies;
    call->estimate.output = granted_output;
}

struct price call_price(const struct call *call)
{
    struct price price = {0};
    for (size_t i = 0; i < call->leg_count; i++)
        price_raise(&price, &call->legs[i].price);
    return price;
}

void call_free(struct call *call)
{
    json_edits_free(&call->review.edits);
    json_document_free(&call->document);
    call->body = (struct slice){0};
}
