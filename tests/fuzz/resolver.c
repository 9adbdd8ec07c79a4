/* The hosts file, and the resolver's answers as egress reads them. */
#include <stdlib.h>

#include "proxy/resolver/hosts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(hosts_free) struct hosts hosts = {0};
    struct answer answer;
    hosts_parse(&hosts, slice_make(data, size));
    if (hosts_find(&hosts, SLICE("localhost"), &answer) && answer.count == 0)
        abort();
    if (answer_decode(&(struct wire){.rest = slice_make(data, size)}, &answer) &&
        (answer.count > ANSWER_ADDRESS_LIMIT || (answer.result == ANSWER_FOUND && !answer.count)))
        abort();
    return 0;
}
