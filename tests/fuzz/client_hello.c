/* ClientHellos. The verdict and the name are the same whole and piece by piece. */
#include "proxy/http/client_hello.h"

#include "tests/unit/property.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = slice_make(data, size);
    struct client_hello whole = {0}, split = {0};
    struct dice dice = {size};
    enum hello_result expected = client_hello_read(&whole, rest), result = HELLO_MORE;
    while (result == HELLO_MORE && rest.len) {
        dice_piece(&dice, &rest);
        result = client_hello_read(&split, slice_make(data, size - rest.len));
    }
    if (result != expected ||
        (result == HELLO_READ && strcmp(whole.name.name, split.name.name) != 0))
        __builtin_trap();
    return 0;
}
