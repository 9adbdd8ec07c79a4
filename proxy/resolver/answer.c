#include "proxy/resolver/answer.h"

static size_t size_of(const struct address *address)
{
    return address->version == 4 ? 4 : sizeof address->bytes;
}

void answer_add(struct answer *answer, const struct address *address)
{
    for (size_t i = 0; i < answer->count; i++)
        if (address_equal(&answer->addresses[i], address))
            return;
    if (answer->count < ANSWER_ADDRESS_LIMIT)
        answer->addresses[answer->count++] = *address;
}

void answer_encode(const struct answer *answer, struct buf *out)
{
    wire_add_u8(out, (uint8_t)answer->result);
    wire_add_u32(out, answer->lifetime_ms);
    for (size_t i = 0; i < answer->count; i++) {
        const struct address *address = &answer->addresses[i];
        wire_add_u8(out, address->version);
        wire_add_raw(out, address->bytes, size_of(address));
    }
}

bool answer_decode(struct wire *wire, struct answer *answer)
{
    uint8_t result = wire_u8(wire);
    if (result >= ANSWER_RESULT_COUNT)
        return false;
    *answer = (struct answer){.result = result, .lifetime_ms = wire_u32(wire)};
    while (wire->rest.len && !wire->failed) {
        struct address address = {.version = wire_u8(wire)};
        if (address.version != 4 && address.version != 6)
            return false;
        wire_raw(wire, address.bytes, size_of(&address));
        answer_add(answer, &address);
    }
    return wire_done(wire) && (result == ANSWER_FOUND) == (answer->count > 0);
}
