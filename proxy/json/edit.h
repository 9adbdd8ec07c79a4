/* Changes to a checked text that leave every other byte as it was. */
#pragma once

#include "proxy/json/json.h"

/* Zero is no changes. Edits may be made in any order; one inside a value that another edit
 * removes or replaces has no effect. */
struct json_edits {
    struct buf list, texts;
    bool is_overfull; /* there were too many to keep, so they must not be applied */
};

/* `text` is JSON, and is copied. */
void json_replace(struct json_edits *edits, struct json value, struct slice text);
/* `member` is "key":value. It goes last in the object. */
void json_append(struct json_edits *edits, struct json object, struct slice member);
/* Takes out an element or member, with its comma. */
void json_remove(struct json_edits *edits, const struct json_cursor *item);
/* Takes out the member that has this value, which may be absent. */
void json_remove_value(struct json_edits *edits, struct json object, struct json value);

/* Whether less than half of what can be kept is used: 200,000 edits and 16 MiB more will fit. */
bool json_edits_have_room(const struct json_edits *edits);
bool json_edits_are_empty(const struct json_edits *edits);
/* Makes `copy`, which must be empty, hold the same edits. */
void json_edits_copy(struct json_edits *copy, const struct json_edits *edits);
/* Appends `text`, which the edited values are spans of, as changed. */
void json_edits_apply(struct json_edits *edits, struct slice text, struct buf *out);
void json_edits_free(struct json_edits *edits);
