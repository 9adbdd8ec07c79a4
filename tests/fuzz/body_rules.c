/* The git, GraphQL and MCP readers. The input is a line each for the target, Content-Type and
 * Content-Encoding, and then the body. A body gives the same facts whole and as it arrives. */
#include "proxy/rules/rules.h"
#include "tests/unit/property.h"

static void check(const struct head *head, unsigned need, struct slice body, struct arena *arena)
{
    static const struct limits limits = {.rule_body = 2048, .nesting = 16};
    struct body_facts whole = {.head = head, .limits = &limits, .arena = arena}, split = whole;
    struct refusal refusal;
    struct dice dice = {body.len};
    enum rule_result expected = body_facts_read(&whole, need, body, true, &refusal);
    enum rule_result result = RULE_MORE;
    for (struct slice rest = body; result == RULE_MORE;) {
        dice_piece(&dice, &rest);
        result = body_facts_read(&split, need, slice_head(body, body.len - rest.len), rest.len == 0,
                                 &refusal);
        if (result == RULE_MORE && rest.len == 0)
            __builtin_trap();
    }
    if (result != expected || whole.push.refs.count != split.push.refs.count ||
        (result == RULE_KNOWN && need == NEED_GRAPHQL && whole.operations.count == 0))
        __builtin_trap();
    SCOPED(buf_free) struct buf report = {0};
    refusal_set(&refusal, REASON_REQUEST_NOT_ALLOWED, "no");
    if (git_push_report(&whole.push, &refusal, &report) && !slice_ends(buf_slice(&report), "0000"))
        __builtin_trap();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct slice body = slice_make(data, size), type, coding;
    struct head head = {.method = SLICE("POST"), .body_length = BODY_UNKNOWN};
    slice_cut(body, '\n', &head.target, &body);
    slice_cut(body, '\n', &type, &body);
    slice_cut(body, '\n', &coding, &body);
    fields_add(&arena, &head.fields, SLICE("Content-Type"), type);
    fields_add(&arena, &head.fields, SLICE("Content-Encoding"), coding);
    check(&head, NEED_GIT_REFS, body, &arena);
    check(&head, NEED_GRAPHQL, body, &arena);
    check(&head, NEED_MCP_TOOLS, body, &arena);
    return 0;
}
