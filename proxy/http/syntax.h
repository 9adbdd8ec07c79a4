/* What every HTTP codec and the link check, so that all of them accept the same messages. */
#pragma once

#include "proxy/http/message.h"

/* A field's name: one or more of RFC 9110's token characters. */
bool http_is_token(struct slice text);
/* A token of at most 32 bytes. */
bool http_is_method(struct slice text);
/* No control character but tab, and no space or tab at either end. It may be empty. */
bool http_is_field_value(struct slice text);
/* A reason phrase: as a field's value, but spaces may stand anywhere. */
bool http_is_phrase(struct slice text);
/* A path and query: a slash first, then no space, control character or #. Dot segments are the
 * policy's to refuse. The * of OPTIONS names no resource that a rule could match, so it fails. */
bool http_is_target(struct slice text);

enum field_kind {
    FIELD_END_TO_END, /* the only kind that belongs in a head's `fields` */
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_CONNECTION, /* and Proxy-Connection */
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_EXPECT,
    FIELD_PROXY_AUTHORIZATION,
    FIELD_OTHER_HOP, /* Keep-Alive, HTTP2-Settings and the rest of Proxy-* */
};

enum field_kind http_field_kind(struct slice name);

static inline bool http_is_hop_by_hop(struct slice name)
{
    return http_field_kind(name) != FIELD_END_TO_END;
}

/* False for hop-by-hop fields, and for those that would change how a message is judged or read if
 * its receiver merged trailers into the head: credentials, cookies, ranges, types and codings. */
bool http_may_trail(struct slice name);
/* Whether a comma-separated value has this member, in any letter case. */
bool http_list_has(struct slice list, const char *member);
/* Whether a Content-Type is this type, whatever its parameters and letter case. */
bool http_media_type_is(struct slice content_type, const char *type);
/* False for 1xx, 204 and 304. */
bool http_status_has_body(uint16_t status);
/* "Forbidden"; "" for a status that has no usual phrase. */
const char *http_status_phrase(uint16_t status);
