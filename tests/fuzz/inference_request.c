/* The input is a path, a line end and a body. What goes out must pass a second time unchanged, so
 * no edit can have spoiled the body or left in it what it was to remove. */
#include <stdlib.h>

#include "config/load.h"
#include "proxy/inference/call_plan.h"
#include "proxy/inference/listing.h"

static const struct policy *the_policy(void)
{
    static const char text[] = "version: 1\n"
                               "inference:\n"
                               "  max_output_tokens: 2000\n"
                               "  routes: [{model: old, to: o, as: ok}]\n"
                               "  providers:\n"
                               "    o: {api: openai, url: 'https://o.test/v1', models: ['ok*']}\n"
                               "    a: {api: anthropic, url: 'https://a.test', models: ['ok*']}\n"
                               "    g: {api: gemini, url: 'https://g.test', models: ['ok*']}\n"
                               "    z: {api: azure, url: 'https://z.test', models: ['ok*']}\n"
                               "    b: {api: bedrock, url: 'https://b.test', models: ['*']}\n";
    static struct policy *policy;
    SCOPED(report_free) struct report report = {0};
    if (!policy)
        policy = policy_load(&(struct policy_request){.text = slice_of(text)}, &report);
    if (!policy)
        abort();
    return policy;
}

static bool rewrite(const struct head *request, struct slice body, struct buf *out)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(call_plan_free) struct call_plan plan;
    struct refusal refusal;
    struct outgoing outgoing;
    if (!call_plan_begin(&plan, the_policy(), request, &arena, &refusal) ||
        !call_plan_judge(&plan, body, 64, &refusal))
        return false;
    call_plan_write(&plan, 0, &outgoing, out);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct head request = {.method = SLICE("POST"), .host = SLICE(INFERENCE_HOST), .port = 443};
    SCOPED(buf_free) struct buf once = {0};
    SCOPED(buf_free) struct buf twice = {0};
    struct slice body;
    struct refusal refusal;
    if (!slice_cut(slice_make(data, size), '\n', &request.target, &body))
        return 0;
    if (rewrite(&request, body, &once) && buf_len(&once) &&
        (!rewrite(&request, buf_slice(&once), &twice) || buf_len(&twice)))
        abort();
    if (!listing_filter(the_policy(), API_OPENAI, body, &twice, &refusal) && buf_len(&twice))
        abort();
    return 0;
}
