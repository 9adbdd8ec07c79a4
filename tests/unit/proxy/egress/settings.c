#include "proxy/egress/settings.h"

#include <criterion/criterion.h>

static bool forbids(const char *listener, const char *wanted)
{
    struct endpoint own, endpoint;
    cr_assert(endpoint_parse(slice_of(listener), &own) &&
              endpoint_parse(slice_of(wanted), &endpoint));
    return settings_forbid(&(struct settings){.forbidden = &own, .forbidden_count = 1}, &endpoint);
}

Test(settings, a_listener_is_forbidden_in_every_spelling)
{
    cr_expect(forbids("127.0.0.1:9090", "127.0.0.1:9090"));
    cr_expect(forbids("127.0.0.1:9090", "[::ffff:127.0.0.1]:9090"));
    cr_expect(forbids("127.0.0.1:9090", "0.0.0.0:9090"));
    cr_expect(forbids("0.0.0.0:9090", "127.0.0.9:9090"));
    cr_expect(forbids("[::]:9090", "127.0.0.1:9090"));
    cr_expect_not(forbids("127.0.0.1:9090", "127.0.0.1:9091"));
    cr_expect_not(forbids("127.0.0.1:9090", "127.0.0.2:9090"));
}
