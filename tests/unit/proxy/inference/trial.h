/* Puts a request through a policy, as egress would. JSON is written with ' for ". */
#pragma once

#include <criterion/criterion.h>

#include "config/load.h"
#include "policy/match.h"
#include "proxy/inference/call_plan.h"

#define INTERNAL "https://" INFERENCE_HOST

static struct {
    struct policy *policy;
    struct arena arena;
    struct head request;
    struct call_plan plan;
    struct refusal refusal;
    struct outgoing outgoing;
} trial;

static inline void trial_end(void)
{
    call_plan_free(&trial.plan);
    arena_free(&trial.arena);
    policy_free(&trial.policy);
}

static inline struct policy *load_inference(const char *section)
{
    const char *text = arena_format(&trial.arena, "version: 1\ninference: {%s}\n", section);
    SCOPED(report_free) struct report report = {0};
    struct policy *policy = policy_load(&(struct policy_request){.text = slice_of(text)}, &report);
    cr_assert_not_null(policy, "%s", report.errors.items[0]);
    return policy;
}

static inline void use_policy(const char *section)
{
    trial_end();
    trial.policy = load_inference(section);
}

static inline const char *swap_quotes(struct slice text, char from, char to)
{
    char *copy = arena_text(&trial.arena, text);
    for (char *at = strchr(copy, from); at; at = strchr(at + 1, from))
        *at = to;
    return copy;
}

static inline void prepare(const char *method, const char *address)
{
    struct url url;
    cr_assert(url_parse(slice_of(address), &url));
    trial.request = (struct head){
        .method = slice_of(method),
        .host = arena_copy(&trial.arena, slice_of(url.host.name)),
        .port = url.port,
        .target = slice_of(url.path.ptr),
    };
    fields_set(&trial.arena, &trial.request.fields, "Content-Type", SLICE("application/json"));
}

static inline enum reason judge(const char *body)
{
    call_plan_free(&trial.plan);
    struct slice text = slice_of(swap_quotes(slice_of(body), '\'', '"'));
    bool passes =
        call_plan_begin(&trial.plan, trial.policy, &trial.request, &trial.arena, &trial.refusal) &&
        call_plan_judge(&trial.plan, text, 256, &trial.refusal);
    return passes ? REASON_NONE : trial.refusal.reason;
}

static inline enum reason post(const char *address, const char *body)
{
    prepare("POST", address);
    return judge(body);
}

static inline enum reason get(const char *address)
{
    prepare("GET", address);
    return judge("");
}

/* The body as it goes out, or "same". */
static inline const char *sent_body(size_t leg)
{
    SCOPED(buf_free) struct buf body = {0};
    call_plan_write(&trial.plan, leg, &trial.outgoing, &body);
    return trial.outgoing.has_new_body ? swap_quotes(buf_slice(&body), '"', '\'') : "same";
}

static inline const char *sent_to(size_t leg)
{
    sent_body(leg);
    return arena_format(&trial.arena, "%.*s%.*s", SLICE_ARGS(trial.outgoing.head.host),
                        SLICE_ARGS(trial.outgoing.head.target));
}

static inline const char *changes(size_t leg)
{
    sent_body(leg);
    const char *all = "";
    for (size_t i = 0; i < trial.outgoing.changes.count; i++)
        all = arena_format(&trial.arena, "%s%s%s", all, i ? " " : "",
                           trial.outgoing.changes.items[i]);
    return all;
}
