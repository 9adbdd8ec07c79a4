/* Showing bytes that nobody vouches for. Each appends to `out`. */
#pragma once

#include "base/buf.h"

/* The length of the valid UTF-8 character at the start of `text`, or 0. */
size_t utf8_decode(struct slice text, uint32_t *code_point);
bool utf8_is_valid(struct slice text);
void utf8_encode(struct buf *out, uint32_t code_point);

/* A quoted JSON string. A byte that is not UTF-8 becomes U+FFFD. */
void text_add_json(struct buf *out, struct slice text);
/* For a terminal: controls, direction overrides and bytes that are not UTF-8 become \xNN. */
void text_add_printable(struct buf *out, struct slice text);
