#include "proxy/edge/login.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/encoding.h"
#include "base/memory.h"

static bool is_required;
static struct digest expected;
static struct cidrs admitted;

bool login_configure(struct slice digest, struct slice clients, bool *has_new_password)
{
    if ((digest.len && digest.len != sizeof expected) || clients.len % sizeof(struct cidr))
        return false;
    *has_new_password = digest.len && !slice_equal(digest, digest_slice(&expected));
    is_required = digest.len > 0;
    expected = (struct digest){0};
    if (digest.len)
        memcpy(&expected, digest.ptr, sizeof expected);
    admitted.count = clients.len / sizeof(struct cidr);
    admitted.items = memory_resize(admitted.items, admitted.count, sizeof(struct cidr));
    if (clients.len)
        memcpy(admitted.items, clients.ptr, clients.len);
    return true;
}

bool login_admits(const struct address *source)
{
    return admitted.count == 0 || source->version == 0 || cidrs_contain(&admitted, source);
}

bool login_is_required(void)
{
    return is_required;
}

static bool is_expected(const struct buf *login)
{
    struct digest given = digest_of(buf_slice(login));
    return digest_equal(&given, &expected);
}

bool login_matches(struct slice user, struct slice password)
{
    SCOPED(buf_free) struct buf login = {.wipes = true};
    buf_add(&login, user);
    buf_add_byte(&login, ':');
    buf_add(&login, password);
    return !is_required || is_expected(&login);
}

bool login_matches_field(struct slice proxy_authorization)
{
    if (!is_required)
        return true;
    SCOPED(buf_free) struct buf login = {.wipes = true};
    struct slice scheme, encoded;
    return slice_cut(proxy_authorization, ' ', &scheme, &encoded) &&
           slice_is_nocase(scheme, "basic") && base64_decode(&login, slice_trim(encoded)) &&
           is_expected(&login);
}
