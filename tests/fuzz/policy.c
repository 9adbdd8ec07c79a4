/* The loader and decide(). The input is a line with a URL, and then a policy. One that loads packs
 * to the same bytes after a round trip, and decides the same. */
#include "config/lint.h"
#include "config/load.h"
#include "config/reader.h"
#include "config/validate.h"
#include "policy/index.h"
#include "proxy/why/explain.h"

static void ask(const struct policy *policy, const char *url, struct buf *out)
{
    struct why_question question = {.method = "POST", .url = url};
    struct error error;
    bool is_allowed;
    if (!explain(policy, &question, EXPLAIN_JSON, out, &is_allowed, &error))
        buf_add_text(out, error.text);
    policy_pack(policy, out);
}

static void check_round_trip(const struct policy *policy, const char *url)
{
    SCOPED(buf_free) struct buf first = {0};
    SCOPED(buf_free) struct buf second = {0};
    policy_pack(policy, &first);
    SCOPED(policy_free) struct policy *unpacked = policy_unpack(buf_slice(&first));
    if (!unpacked)
        __builtin_trap();
    buf_clear(&first);
    ask(policy, url, &first);
    ask(unpacked, url, &second);
    if (!slice_equal(buf_slice(&first), buf_slice(&second)))
        __builtin_trap();
}

/* The tables are walked here rather than through policy_load(), whose presets would run tools. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(report_free) struct report report = {0};
    SCOPED(policy_free) struct policy *policy = policy_new();
    SCOPED(gateway_free) struct gateway *gateway = gateway_new();
    struct slice url, text = {0};
    slice_cut(slice_make(data, size), '\n', &url, &text);
    const struct node *root = node_parse(text, "f", &report.arena, &report);
    if (!root)
        return 0;
    struct reader reader = {.arena = &policy->arena, .report = &report, .file = "f", .folder = "/"};
    read_value(&reader, &policy_type, root, policy);
    policy_index(policy);
    policy_validate(policy, root, "f", &report);
    if (report.error_count == 0) {
        policy_lint(policy, &report);
        check_round_trip(policy, arena_text(&report.arena, url));
    }
    read_value(&reader, &gateway_type, root, gateway);
    gateway_validate(gateway, &report);
    return 0;
}
