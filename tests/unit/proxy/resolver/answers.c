#include <criterion/criterion.h>

#include "proxy/resolver/hosts.h"

Test(resolver, the_hosts_file_is_read_as_people_write_it)
{
    SCOPED(hosts_free) struct hosts hosts = {0};
    hosts_parse(&hosts, SLICE("# 10.0.0.9 remark.test\n"
                              " 10.0.0.1\tDB.test  db # old.test\r\n"
                              "not-an-address broken.test\n"
                              "10.0.0.1 db\n"
                              "fd00::1 db"));
    struct answer answer;
    cr_assert(hosts_find(&hosts, SLICE("db.test"), &answer) && answer.count == 1);
    cr_assert(hosts_find(&hosts, SLICE("db"), &answer) && answer.count == 2);
    cr_assert_str_eq(address_format(&answer.addresses[1]).text, "fd00::1");
    const char *absent[] = {"remark.test", "old.test", "broken.test"};
    for (size_t i = 0; i < COUNT(absent); i++)
        cr_expect_not(hosts_find(&hosts, slice_of(absent[i]), &answer), "%s", absent[i]);
}

Test(resolver, an_answer_is_bounded_and_survives_the_trip)
{
    struct answer sent = {.lifetime_ms = 5}, read;
    for (uint8_t i = 0; i < 40; i++)
        answer_add(&sent, &(struct address){i % 2 ? 4 : 6, {i}});
    SCOPED(buf_free) struct buf bytes = {0};
    answer_encode(&sent, &bytes);
    cr_assert(answer_decode(&(struct wire){.rest = buf_slice(&bytes)}, &read));
    cr_assert(read.count == ANSWER_ADDRESS_LIMIT && read.lifetime_ms == 5);
    cr_assert_arr_eq(read.addresses, sent.addresses, sizeof sent.addresses);
}

/* Egress would take it for a name that the parent proxy looks up, and judge no address. */
Test(resolver, found_without_an_address_is_refused)
{
    SCOPED(buf_free) struct buf bytes = {0};
    struct answer read;
    answer_encode(&(struct answer){.result = ANSWER_FOUND}, &bytes);
    cr_assert_not(answer_decode(&(struct wire){.rest = buf_slice(&bytes)}, &read));
}
