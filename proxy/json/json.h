/* A strict reader of JSON that lies whole in memory, for bodies that a rule must judge.
 *
 * json_parse() checks the text once. After that, values are spans of the text, found without
 * copying, so an edit can leave every other byte as it was. Nothing here is copied or owned but
 * the document's index, whose size is at most the text's. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

enum json_type {
    JSON_IS_ABSENT,
    JSON_IS_NULL,
    JSON_IS_FALSE,
    JSON_IS_TRUE,
    JSON_IS_NUMBER,
    JSON_IS_STRING,
    JSON_IS_ARRAY,
    JSON_IS_OBJECT,
};

/* Zero is an absent value, which every function here accepts. */
struct json {
    enum json_type type;
    struct slice text; /* as written, with its quotes or brackets */
    struct json_document *document;
};

/* Must not move while its values are in use. */
struct json_document {
    struct json root;
    /* The first key that json_get() found repeated or oddly spelled, or NULL. An origin might read
     * such a body otherwise than we did, so check this after the last json_get(), and refuse. */
    const char *ambiguous_key;
    struct buf index;
    size_t next_extent;
};

/* RFC 8259 and no more: one value, no byte-order mark, comment, NaN or raw control character, and
 * containers at most `nesting_limit` deep. Bytes above ASCII are not checked to be UTF-8, but none
 * may stand where a lax decoder could swallow a quote or backslash with it. The error gives an
 * offset and none of the text. Free the document whatever the result. */
MUST_CHECK bool json_parse(struct json_document *document, struct slice text, size_t nesting_limit,
                           struct error *error);
void json_document_free(struct json_document *document);

/* The member that a rule judges; absent where there is none, or `object` is no object. `key` is
 * ASCII and outlasts the document. Sets `ambiguous_key` where the key is there twice, or in a
 * spelling that some parser takes for it: escaped, in another case (Unicode's folding too), with
 * other underscores or dashes, or followed by a NUL. */
struct json json_get(struct json object, const char *key);
/* The same where both maxTokens and max_tokens are right, as in protobuf's JSON. Give the first. */
struct json json_get_proto(struct json object, const char *camel_key);

/* Start zeroed. `key` is set for an object's members. */
struct json_cursor {
    struct json key, value;
};
/* Steps through an array or object. False at the end, and for any other value. */
bool json_next(struct json container, struct json_cursor *cursor);

/* Neither absent nor null. */
static inline bool json_is_set(struct json value)
{
    return value.type > JSON_IS_NULL;
}

/* A string's bytes between its quotes, escapes and all; empty for any other value. */
struct slice json_raw(struct json string);
/* Appends at most `limit` bytes of a string's value. A lone surrogate becomes U+FFFD. */
void json_add_decoded(struct buf *out, struct json string, size_t limit);
/* A string's value, in the text itself or else in `arena`; empty for any other value. */
struct slice json_decoded(struct json string, struct arena *arena);
/* Whether it is a string with this value, which is ASCII, however that is escaped. */
bool json_string_is(struct json string, const char *text);
/* A whole number written in digits alone; one too large gives UINT64_MAX. */
MUST_CHECK bool json_to_count(struct json number, uint64_t *count);
/* Whether a key, between its quotes or with them, is one that json_get() would take for `name` or
 * find ambiguous. */
bool json_spelling_resembles(struct slice raw, const char *name);

static inline bool json_key_resembles(struct json key, const char *name)
{
    /* Most keys differ from the start, and a walk asks this many times for each. */
    for (size_t i = 0; key.type == JSON_IS_STRING; i++) {
        unsigned char ours = (unsigned char)(name[i] | 0x20);
        unsigned char theirs = (unsigned char)(key.text.ptr[i + 1] | 0x20);
        if (ours < 'a' || ours > 'z' || theirs < 'a' || theirs > 'z')
            break;
        if (ours != theirs)
            return false;
    }
    return json_spelling_resembles(json_raw(key), name);
}
