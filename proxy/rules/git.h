/* The commands at the start of a git-receive-pack request, and a refusal that git can print. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "policy/reason.h"
#include "proxy/rules/result.h"

#define GIT_REPORT_TYPE "application/x-git-receive-pack-result"

/* Zero at first. */
struct git_push {
    struct strings refs; /* none in the probe that git sends before a large push */
    size_t scanned;
    bool wants_report, wants_side_band;
};

/* `body` is all of it so far, decoded. */
enum rule_result git_push_read(struct git_push *push, struct arena *arena, struct slice body,
                               bool is_whole, struct refusal *refusal);

/* git hides the body of a 403. Where this is true, answer 200 with GIT_REPORT_TYPE and what it
 * appended to `out`: git then prints the message beside each ref, and fails. */
MUST_CHECK bool git_push_report(const struct git_push *push, const struct refusal *refusal,
                                struct buf *out);
