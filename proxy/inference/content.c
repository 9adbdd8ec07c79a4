/* Finds what in a prompt the provider would fetch. Only the API's own structure is walked, so a
 * URL in text, or in a tool's arguments, is left alone. */
#include "proxy/inference/review.h"
#include "proxy/inference/route.h"

#define DEPTH_LIMIT 24
#define SNIFF_LENGTH 256

static void refuse_fetch(struct review *review)
{
    for (const struct policy *policy = route_policy(review->policy); policy;
         policy = route_policy(policy->ceiling))
        if (!policy->inference.fetch_urls)
            review_refuse(review, REASON_REQUEST_NOT_ALLOWED,
                          "The call has content that the provider would fetch by URL. Send the "
                          "content itself; or, to allow it, set inference.fetch_urls%s.",
                          policy == review->policy ? "" : " in the ceiling");
}

static bool has_any(struct slice text, const char *marks)
{
    for (; *marks; marks++)
        if (slice_find_byte(text, *marks) != NOT_FOUND)
            return true;
    return false;
}

static void review_string(struct review *review, struct json string, enum content_role role)
{
    SCOPED(buf_free) struct buf decoded = {0};
    json_add_decoded(&decoded, string, SNIFF_LENGTH);
    struct slice start = buf_slice(&decoded);
    bool is_data_url = slice_starts_nocase(start, "data:");
    /* Base64 has neither mark, and URL parsers skip leading blanks, however many. */
    bool may_be_url = has_any(start, ":.") || (start.len && (unsigned char)start.ptr[0] <= ' ');
    if (!is_data_url && start.len &&
        (role == CONTENT_LINK || (role == CONTENT_INLINE && may_be_url))) {
        refuse_fetch(review);
    } else if (start.len == SNIFF_LENGTH && !has_any(start, " ")) {
        review->media_bytes += string.text.len;
        review->media_count++;
    }
}

struct walk {
    struct review *review;
    const struct content_key *keys;
    uint32_t initials; /* a bit for each letter that starts one of them */
};

static uint32_t letter_bit(char letter)
{
    return UINT32_C(1) << (letter & 31);
}

/* Settles most members at a glance: role, type and text are in every message. */
static bool may_be_key(const struct walk *walk, struct json key)
{
    char initial = key.text.ptr[1];
    return initial < 'a' || initial > 'z' || (walk->initials & letter_bit(initial));
}

static void walk_content(const struct walk *walk, struct json content, bool is_source,
                         unsigned depth);

static void walk_member(const struct walk *walk, struct json value, enum content_role role,
                        unsigned depth)
{
    if (role == CONTENT_REMOTE && json_is_set(value))
        refuse_fetch(walk->review);
    else if (value.type == JSON_IS_STRING && role != CONTENT_NEST && role != CONTENT_SOURCE)
        review_string(walk->review, value, role);
    else if (value.type >= JSON_IS_ARRAY)
        walk_content(walk, value, role != CONTENT_NEST && role != CONTENT_DATA, depth + 1);
}

/* Every member that resembles a key is judged, so a repeated or odd spelling hides nothing. */
static void walk_object_member(const struct walk *walk, const struct json_cursor *member,
                               bool is_source, unsigned depth)
{
    if (is_source && json_key_resembles(member->key, "url"))
        walk_member(walk, member->value, CONTENT_LINK, depth);
    if (!may_be_key(walk, member->key))
        return;
    for (const struct content_key *key = walk->keys; key->key; key++)
        if (json_key_resembles(member->key, key->key))
            walk_member(walk, member->value, key->role, depth);
}

static void walk_content(const struct walk *walk, struct json content, bool is_source,
                         unsigned depth)
{
    if (depth > DEPTH_LIMIT)
        review_refuse(walk->review, REASON_BAD_REQUEST, "The prompt is nested too deeply.");
    struct json_cursor item = {0};
    while (!review_is_refused(walk->review) && json_next(content, &item)) {
        if (content.type == JSON_IS_OBJECT)
            walk_object_member(walk, &item, is_source, depth);
        else
            walk_member(walk, item.value, is_source ? CONTENT_LINK : CONTENT_NEST, depth);
    }
}

void review_content(struct review *review, struct json content, const struct content_key *keys)
{
    struct walk walk = {review, keys, 0};
    for (; keys->key; keys++)
        walk.initials |= letter_bit(keys->key[0]);
    walk_content(&walk, content, false, 0);
}
