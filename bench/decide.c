/* Usage: bench-decide RULES SECONDS
 * Prints the nanoseconds that one decision takes among so many host rules, of which a quarter are
 * patterns and a tenth denies. The requests spread over the whole policy, and some miss it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "config/load.h"
#include "policy/decide.h"

#define REQUEST_COUNT 4096

static void add_policy(struct buf *text, size_t count)
{
    for (int denies = 0; denies < 2; denies++) {
        buf_add_text(text, denies ? "  deny:\n" : "network:\n  allow:\n");
        for (size_t i = 0; i < count; i++)
            if ((i % 10 == 9) == denies)
                buf_printf(text,
                           "  - {host: '%s.svc%05zu.example.com', methods: GET, paths: /v1/**}\n",
                           i % 4 ? "api" : "*", i);
    }
}

int main(int argc, char **argv)
{
    uint64_t count = 0;
    if (argc != 3 || !slice_to_number(slice_of(argv[1]), 99999, &count) || count == 0)
        return 2;
    SCOPED(report_free) struct report report = {0};
    SCOPED(buf_free) struct buf text = {0};
    add_policy(&text, count);
    SCOPED(policy_free)
    struct policy *policy =
        policy_load(&(struct policy_request){.text = buf_slice(&text)}, &report);
    report_print(&report, false);
    static struct slice hosts[REQUEST_COUNT];
    for (size_t i = 0; i < REQUEST_COUNT; i++)
        hosts[i] = slice_of(arena_format(&report.arena, "api.svc%05zu.example.%s",
                                         (size_t)(i * 7919 % count), i % 7 ? "com" : "org"));
    struct facts facts = {
        .question = ASK_REQUEST, .port = 443, .method = SLICE("GET"), .path = SLICE("/v1/items/7")};
    uint64_t decided = 0, allowed = 0;
    int64_t start = clock_steady_ms(), length = (int64_t)(strtod(argv[2], NULL) * SECOND_MS);
    for (; policy && clock_steady_ms() - start <= length; decided += REQUEST_COUNT) {
        for (size_t i = 0; i < REQUEST_COUNT; i++) {
            facts.host = hosts[i];
            allowed += decide(policy, &facts).reason == REASON_NONE;
        }
    }
    if (allowed == 0 || allowed == decided)
        return 1;
    printf("%f\n", (double)(clock_steady_ms() - start) * 1e6 / (double)decided);
    return 0;
}
