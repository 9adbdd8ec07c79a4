#include "supervisor/service.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"

void service_notify(const char *line)
{
    struct slice path = slice_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    if (path.len == 0 || !slice_to_text(path, name.sun_path, sizeof name.sun_path))
        return;
    if (name.sun_path[0] == '@')
        name.sun_path[0] = '\0';
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.len);
    SCOPED(fd_close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        sendto(fd, line, strlen(line), MSG_NOSIGNAL, (struct sockaddr *)&name, length) < 0)
        say("warning: cannot notify the service manager: %m");
}
