/* AWS Signature Version 4. Pure. Results are in the arena, which must wipe. */
#pragma once

#include "base/arena.h"
#include "base/secret.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"

struct sigv4_header {
    struct slice name, value;
};

struct sigv4_request {
    struct slice method, target; /* the path and query, as sent */
    /* Those to sign, Host and X-Amz-Date among them, in the order sent. */
    struct sigv4_header *headers;
    size_t header_count;
    struct slice digest; /* from sigv4_digest(), or a word such as UNSIGNED-PAYLOAD */
    struct slice time;   /* from sigv4_time() */
    struct slice region, service;
    bool normalises_path, encodes_path; /* both true but for S3 */
};

struct sigv4_result {
    struct slice canonical_request, string_to_sign, signature;
    struct slice authorization; /* the header's value */
};

struct slice sigv4_digest(struct arena *arena, struct slice body);
struct slice sigv4_time(struct arena *arena, int64_t wall_ms);
/* Whether it could be a region or a service. */
bool sigv4_is_scope_word(struct slice word);

struct sigv4_result sigv4_sign(struct arena *arena, const struct sigv4_request *request,
                               struct slice access_key_id, const struct secret *secret_access_key);
