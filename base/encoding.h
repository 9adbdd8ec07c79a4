/* Hex, base64 and percent-encoding. Each appends to `out`, which must not hold the input. */
#pragma once

#include "base/buf.h"

/* 0 to 15, or -1. */
int hex_digit_value(char digit);
void hex_encode(struct buf *out, struct slice bytes); /* lower case */

void base64_encode(struct buf *out, struct slice bytes);
void base64url_encode(struct buf *out, struct slice bytes); /* without padding */
/* The standard alphabet, with or without padding. On failure `out` is as it was. */
MUST_CHECK bool base64_decode(struct buf *out, struct slice text);

/* Escapes, in upper case, all but RFC 3986's unreserved characters. */
void percent_encode(struct buf *out, struct slice bytes);
/* A stray % is copied as it stands and makes the result false. */
bool percent_decode(struct buf *out, struct slice text);
/* As percent_decode(), with + for a space, as in queries and forms. */
bool form_decode(struct buf *out, struct slice text);
