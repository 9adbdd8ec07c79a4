#include "proxy/resolver/resolver.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/role.h"
#include "proxy/resolver/dns.h"
#include "proxy/resolver/hosts.h"

#define RESTART_DELAY_MS 200
#define RETRY_DELAY_MS SECOND_MS
#define FILE_CHECK_MS (5 * SECOND_MS)

/* The role can open no file, so it is started afresh when one of these changes. */
static const char *const system_files[] = {"/etc/resolv.conf", HOSTS_PATH};

struct resolver {
    struct role role;
    struct channel *control;
    struct timer restart, file_check;
    uint64_t files_stamp;
    void (*restarted)(void *context);
    void *context;
};

static uint64_t stamp_files(void)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < COUNT(system_files); i++) {
        struct stat status;
        if (stat(system_files[i], &status) == 0)
            stamp = stamp * 31 + status.st_ino + (uint64_t)status.st_ctim.tv_sec * 1000000000 +
                    (uint64_t)status.st_ctim.tv_nsec;
    }
    return stamp;
}

static void stop(struct resolver *resolver)
{
    role_kill(&resolver->role);
    channel_free(resolver->control);
    resolver->control = NULL;
    timer_stop(&resolver->file_check);
}

static void on_restart_due(struct timer *timer)
{
    struct resolver *resolver = CONTAINER_OF(timer, struct resolver, restart);
    resolver->restarted(resolver->context);
}

static void restart(struct resolver *resolver)
{
    stop(resolver);
    timer_start(&resolver->restart, RESTART_DELAY_MS, on_restart_due);
}

static void on_ended(struct role *role, int wait_status)
{
    role_report_end("resolver", wait_status);
    restart(CONTAINER_OF(role, struct resolver, role));
}

/* It has ended, or will on seeing this; on_ended() then learns how. */
static void on_lost(void *context)
{
    struct resolver *resolver = context;
    channel_free(resolver->control);
    resolver->control = NULL;
}

static bool on_message(void *context, struct channel_message *message)
{
    (void)context;
    (void)message;
    return false; /* it has nothing to say to the supervisor */
}

static void check_files(struct timer *timer)
{
    struct resolver *resolver = CONTAINER_OF(timer, struct resolver, file_check);
    if (stamp_files() == resolver->files_stamp)
        timer_start(timer, FILE_CHECK_MS, check_files);
    else
        restart(resolver);
}

static bool start(struct resolver *resolver, struct error *error)
{
    const char *servers = getenv(NAMESERVERS_VARIABLE);
    SCOPED(text_free)
    char *setting = servers && *servers ? memory_format(NAMESERVERS_VARIABLE "=%s", servers) : NULL;
    const char *environment[] = {setting, NULL};
    if (resolver->role.pid) /* one that has closed its channel, and is not yet reaped */
        restart(resolver);
    resolver->files_stamp = stamp_files();
    int fd = role_start(&resolver->role, "resolver", environment, on_ended, error);
    if (fd < 0)
        return false;
    struct channel_setup setup = {.received = on_message, .closed = on_lost, .context = resolver};
    resolver->control = channel_new(fd, &setup);
    timer_start(&resolver->file_check, FILE_CHECK_MS, check_files);
    return true;
}

struct resolver *resolver_new(void (*restarted)(void *context), void *context)
{
    struct resolver *resolver = memory_new(1, sizeof *resolver);
    resolver->restarted = restarted;
    resolver->context = context;
    return resolver;
}

int resolver_channel(struct resolver *resolver, struct error *error)
{
    int pair[2];
    if ((!resolver->control && !start(resolver, error)) || !channel_socket_pair(pair, error)) {
        /* Nothing else would give that egress a channel. */
        if (!timer_is_running(&resolver->restart))
            timer_start(&resolver->restart, RETRY_DELAY_MS, on_restart_due);
        return -1;
    }
    channel_begin(resolver->control, RESOLVER_CHANNEL);
    channel_attach(resolver->control, pair[1]);
    channel_end(resolver->control);
    fd_close(&pair[1]);
    return pair[0];
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    stop(resolver);
    timer_stop(&resolver->restart);
    free(resolver);
}
