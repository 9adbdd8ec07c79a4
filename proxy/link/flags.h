/* How a request's booleans cross the link. */
#pragma once

enum link_flag {
    LINK_USES_TLS = 1 << 0,
    LINK_EXPECTS_CONTINUE = 1 << 1,
    LINK_ACCEPTS_TRAILERS = 1 << 2,
    LINK_ALL_FLAGS = (1 << 3) - 1,
};
