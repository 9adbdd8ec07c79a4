/* Policies from text, and questions to them, for the tests of policy/ and config/. */
#pragma once

#include <criterion/criterion.h>

#include "config/load.h"
#include "policy/decide.h"
#include "policy/match.h"

static inline struct policy *must_load(const char *text)
{
    SCOPED(report_free) struct report report = {0};
    struct policy *policy = policy_load(&(struct policy_request){.text = slice_of(text)}, &report);
    cr_assert(policy, "%s\n%s", text, report.errors.count ? report.errors.items[0] : "");
    return policy;
}

/* Fills in the question, host, port and path. CONNECT and DNS ask the lesser questions. */
static inline struct verdict ask_with(const struct policy *policy, const char *method,
                                      const char *text, struct facts facts)
{
    struct url url;
    cr_assert(url_parse(slice_of(text), &url), "%s", text);
    facts.question = strcmp(method, "DNS") == 0       ? ASK_NAME
                     : strcmp(method, "CONNECT") == 0 ? ASK_CONNECTION
                                                      : ASK_REQUEST;
    facts.host = slice_of(url.host.name);
    facts.port = url.port;
    facts.method = slice_of(method);
    facts.path = url.path.len ? url.path : SLICE("/");
    return decide(policy, &facts);
}

static inline enum reason ask(const struct policy *policy, const char *method, const char *url)
{
    return ask_with(policy, method, url, (struct facts){0}).reason;
}

static inline enum reason ask_at(const struct policy *policy, const char *url, const char *text)
{
    struct address address;
    cr_assert(address_parse(slice_of(text), &address), "%s", text);
    return ask_with(policy, "GET", url, (struct facts){.address = &address}).reason;
}

#define STRINGS(...)                                                                               \
    (&(struct strings){(const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__}))})
