#include "audit/cursor.h"

#include <fcntl.h>
#include <unistd.h>

#include "audit/hash.h"
#include "base/file.h"
#include "base/memory.h"

/* The first line is this, the position's length and its hash. What follows the position is left
 * over from a longer one. */
#define HEADING "postern-cursor 1 "
#define SIZE_LIMIT (256 * MIB)

int cursor_open(const char *state, const char *url, struct error *error)
{
    struct hash name = hash_of(slice_of(url));
    SCOPED(text_free) char *folder = memory_format("%s/export", state);
    SCOPED(text_free) char *path = memory_format("%s/%.16s.cursor", folder, name.hex);
    if (!folder_create(folder, 0700, error))
        return -1;
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set_errno(error, "cannot open %s", path);
    return fd;
}

bool cursor_read(int fd, struct buf *position, struct error *error)
{
    SCOPED(buf_free) struct buf text = {0};
    if (lseek(fd, 0, SEEK_SET) != 0 || !fd_read_all(fd, SIZE_LIMIT, &text))
        return fail_errno(error, "cannot read its cursor");
    if (!buf_len(&text))
        return true;
    struct slice rest = buf_slice(&text), digits, stated;
    uint64_t length = 0;
    if (!slice_skip(&rest, HEADING) || !slice_next(&rest, ' ', &digits) ||
        !slice_next(&rest, '\n', &stated) || !slice_to_number(digits, rest.len, &length))
        return fail(error, "its cursor is damaged, or of a later version");
    struct hash hash = hash_of(slice_head(rest, length));
    if (!slice_equal(hash_text(&hash), stated))
        return fail(error, "its cursor is damaged");
    buf_add(position, slice_head(rest, length));
    return true;
}

bool cursor_write(int fd, struct slice position, struct error *error)
{
    SCOPED(buf_free) struct buf text = {0};
    struct hash hash = hash_of(position);
    buf_printf(&text, HEADING "%zu %.*s\n", position.len, HASH_HEX, hash.hex);
    buf_add(&text, position);
    return (lseek(fd, 0, SEEK_SET) == 0 && fd_write_all(fd, buf_slice(&text))) ||
           fail_errno(error, "cannot write its cursor");
}
