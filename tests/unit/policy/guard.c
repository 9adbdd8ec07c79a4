/* No socket is opened here: addresses are only values. */
#include "policy/guard.h"

#include "tests/unit/config/loading.h"

static struct address address_of(const char *text)
{
    struct address address;
    cr_assert(address_parse(slice_of(text), &address), "%s", text);
    return address;
}

Test(guard, classes)
{
    static const char *const members[][24] = {
        [ADDRESS_PUBLIC] = {"8.8.8.8", "172.32.0.1", "100.128.0.1", "223.255.255.255",
                            "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8",
                            "2002:808:808::1"},
        [ADDRESS_PRIVATE] = {"0.0.0.0",
                             "10.0.0.1",
                             "127.9.9.9",
                             "172.31.255.255",
                             "192.168.0.1",
                             "100.64.0.1",
                             "198.19.0.1",
                             "224.0.0.1",
                             "255.255.255.255",
                             "::",
                             "::1",
                             "fc00::1",
                             "fec0::1",
                             "ff02::1",
                             "2001:db8::1",
                             "::ffff:10.0.0.1",
                             "::8.8.8.8",
                             "64:ff9b::127.0.0.1",
                             "2002:a00:1::",
                             "2001:0:808:808::f5ff:fffe",
                             "2606:4700::5efe:10.0.0.1"},
        [ADDRESS_LINK_LOCAL] = {"169.254.1.1", "fe80::1", "febf::1", "::ffff:169.254.1.1"},
        [ADDRESS_METADATA] = {"169.254.169.254", "100.100.100.200", "168.63.129.16",
                              "fd00:ec2::254", "::ffff:169.254.169.254", "::169.254.169.254",
                              "::ffff:0:169.254.169.254", "64:ff9b::169.254.169.254",
                              "64:ff9b:1::169.254.169.254", "64:ff9b:1:a9fe:a9:fe00::",
                              "2002:a9fe:a9fe::1", "2001:0:808:808::5601:5601"},
    };
    for (size_t class = 0; class < COUNT(members); class ++) {
        for (const char *const *text = members[class]; *text; text++) {
            struct address address = address_of(*text);
            cr_assert_eq(address_classify(&address), class, "%s", *text);
        }
    }
    SCOPED(policy_free)
    struct policy *wide =
        must_load("network: {allow: {host: a.test, addresses: [0.0.0.0/0, '::/0']}}");
    SCOPED(policy_free) struct policy *plain = must_load("network: {allow: a.test}");
    for (size_t class = 0; class < COUNT(members); class ++) {
        for (const char *const *text = members[class]; *text; text++) {
            cr_assert_eq(ask_at(plain, "https://a.test", *text) == REASON_NONE,
                         class == ADDRESS_PUBLIC, "%s", *text);
            cr_assert_eq(ask_at(wide, "https://a.test", *text) == REASON_NONE,
                         class <= ADDRESS_PRIVATE, "%s", *text);
        }
    }
}

Test(guard, what_a_range_covers)
{
    static const struct {
        const char *range, *address;
        bool is_covered;
    } cases[] = {
        {"10.0.0.0/8", "::ffff:10.1.1.1", true},
        {"10.0.0.0/8", "64:ff9b::10.1.1.1", true},
        {"10.0.0.0/8", "192.168.0.1", false},
        {"169.254.0.0/16", "169.254.1.1", true},
        {"169.0.0.0/8", "169.254.1.1", false},
        {"169.254.0.0/16", "169.254.169.254", false},
        {"169.254.169.254", "169.254.169.254", true},
        {"100.64.0.0/10", "100.100.100.200", false},
        {"fc00::/7", "fd00:ec2::254", false},
        {"64:ff9b::/96", "64:ff9b::169.254.169.254", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct cidr range;
        struct address address = address_of(cases[i].address);
        cr_assert(cidr_parse(slice_of(cases[i].range), &range));
        cr_assert_eq(ranges_cover(&(struct cidrs){&range, 1}, &address), cases[i].is_covered,
                     "case %zu", i);
    }
}

Test(guard, who_covers_their_own_address)
{
    SCOPED(policy_free)
    struct policy *policy = must_load(
        "network: {allow: ['**', 10.0.0.5, 'host.postern.internal:81', '**:8080', '**:82']}\n"
        "inference: {providers: {openai: {}, own: {api: openai, url: 'http://llm.test:81/v1'},\n"
        "  local: {api: openai, url: 'http://127.0.0.1:8080'}}}");
    cr_assert_eq(ask_at(policy, "https://10.0.0.5", "10.0.0.5"), REASON_NONE);
    cr_assert_eq(ask_at(policy, "https://10.0.0.6", "10.0.0.6"), REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "http://host.postern.internal:81", "127.0.0.1"), REASON_NONE);
    cr_assert_eq(ask_at(policy, "http://host.postern.internal:82", "127.0.0.1"),
                 REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "http://llm.test:81", "10.0.0.9"), REASON_NONE);
    cr_assert_eq(ask_at(policy, "http://llm.test:81", "169.254.169.254"),
                 REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "https://api.openai.com", "10.0.0.9"), REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "http://127.0.0.1:8080", "127.0.0.1"), REASON_NONE);
}

Test(guard, a_provider_cannot_be_reached_under_another_name)
{
    SCOPED(policy_free)
    struct policy *policy =
        must_load("network: {allow: {host: a.test, ports: [8080, 8081], addresses: 127.0.0.0/8}}\n"
                  "inference: {providers: {local: {api: openai, url: 'http://127.0.0.1:8080'}}}");
    cr_assert_eq(ask_at(policy, "http://a.test:8080", "127.0.0.2"), REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "http://a.test:8081", "127.0.0.2"), REASON_NONE);
}

Test(guard, denied_addresses_hold_under_any_name)
{
    SCOPED(policy_free)
    struct policy *policy = must_load(
        "network: {allow: [a.test, {host: b.test, addresses: 10.0.0.0/8, addresses_only: true}],\n"
        "  deny: [8.8.8.8, {host: '**', addresses: 9.9.9.0/24}]}");
    cr_assert_eq(ask_at(policy, "https://a.test", "64:ff9b::8.8.8.8"), REASON_DENIED_BY_RULE);
    cr_assert_eq(ask_at(policy, "https://a.test", "9.9.9.9"), REASON_DENIED_BY_RULE);
    cr_assert_eq(ask_at(policy, "https://a.test", "8.8.4.4"), REASON_NONE);
    cr_assert_eq(ask_at(policy, "https://b.test", "8.8.4.4"), REASON_ADDRESS_NOT_ALLOWED);
    cr_assert_eq(ask_at(policy, "https://b.test", "10.1.1.1"), REASON_NONE);
}
