/* The kinds of operation in a GraphQL document. It follows tokens and brackets, not the whole
 * grammar, and fails on whatever two servers might divide into operations differently. */
#pragma once

#include "base/slice.h"

enum graphql_kind {
    GRAPHQL_QUERY = 1 << 0,
    GRAPHQL_MUTATION = 1 << 1,
    GRAPHQL_SUBSCRIPTION = 1 << 2,
};

/* Adds every operation's kind to `kinds`. False where it cannot be read or has no operation. */
MUST_CHECK bool graphql_document_read(struct slice text, size_t nesting_limit, unsigned *kinds);
