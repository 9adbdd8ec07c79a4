/* A seeded generator for property tests: the same seed gives the same cases on every machine. */
#pragma once

#include "base/slice.h"

struct dice {
    uint64_t state;
};

/* From 0 to `sides` - 1. */
static inline size_t dice_roll(struct dice *dice, size_t sides)
{
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return sides ? (size_t)(dice->state >> 33) % sides : 0;
}

/* Takes a piece of random length, often very short, off the front of `rest`. */
static inline struct slice dice_piece(struct dice *dice, struct slice *rest)
{
    size_t longest = dice_roll(dice, 2) ? 4 : rest->len;
    struct slice piece = slice_head(*rest, 1 + dice_roll(dice, longest));
    *rest = slice_from(*rest, piece.len);
    return piece;
}
