#include "proxy/resolver/dns.h"

#include <ares.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/table.h"

#define SHORTEST_LIFE_MS SECOND_MS
#define LONGEST_LIFE_MS MINUTE_MS

static struct {
    ares_channel channel;
    struct table watches; /* by descriptor */
    struct timer timer;
    struct task timing;
    void (*answered)(void *context, const struct answer *answer);
} dns;

static void on_timer(struct timer *timer);

static void set_timer_now(struct task *task)
{
    (void)task;
    struct timeval wait;
    if (ares_timeout(dns.channel, NULL, &wait))
        timer_start(&dns.timer, wait.tv_sec * SECOND_MS + wait.tv_usec / 1000 + 1, on_timer);
}

/* Once a turn, as ares_timeout() walks every open query. */
static void set_timer(void)
{
    task_defer(&dns.timing, set_timer_now);
}

static void on_timer(struct timer *timer)
{
    (void)timer;
    ares_process_fd(dns.channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    set_timer();
}

static void on_ready(struct watch *watch, uint32_t events)
{
    ares_process_fd(dns.channel, events & ~(uint32_t)EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
    set_timer();
}

/* A socket that cannot be watched is left to time out. */
static void on_socket_state(void *unused, ares_socket_t fd, int reads, int writes)
{
    (void)unused;
    uint32_t events = (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0);
    struct slice key = slice_make(&fd, sizeof fd);
    struct watch *watch = table_get(&dns.watches, key);
    if (watch && events) {
        watch_set(watch, events);
    } else if (watch) {
        watch_stop(watch);
        free(table_remove(&dns.watches, key));
    } else if (events) {
        watch = memory_new(1, sizeof *watch);
        if (watch_start(watch, fd, events, on_ready))
            table_put(&dns.watches, key, watch);
        else
            free(watch);
    }
}

static const struct ares_addrinfo_node *add_next(struct answer *answer, int family,
                                                 const struct ares_addrinfo_node *node)
{
    while (node && node->ai_family != family)
        node = node->ai_next;
    if (!node)
        return NULL;
    struct sockaddr_storage socket = {0};
    memcpy(&socket, node->ai_addr, size_min(node->ai_addrlen, sizeof socket));
    struct endpoint endpoint = endpoint_from_socket(&socket);
    answer_add(answer, &endpoint.address);
    int64_t life = node->ai_ttl > 0 ? node->ai_ttl * SECOND_MS : SHORTEST_LIFE_MS;
    if (life < answer->lifetime_ms)
        answer->lifetime_ms = (uint32_t)life;
    return node->ai_next;
}

static enum answer_result failure_of(int status)
{
    if (status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA)
        return ANSWER_NO_SUCH_NAME;
    return status == ARES_ETIMEOUT ? ANSWER_TIMED_OUT : ANSWER_FAILED;
}

static void on_result(void *context, int status, int timeouts, struct ares_addrinfo *found)
{
    (void)timeouts;
    struct answer answer = {.lifetime_ms = LONGEST_LIFE_MS};
    /* The families take turns, so that one with no route costs a single try. */
    const struct ares_addrinfo_node *four = found ? found->nodes : NULL, *six = four;
    while (four || six) {
        four = add_next(&answer, AF_INET, four);
        six = add_next(&answer, AF_INET6, six);
    }
    if (found)
        ares_freeaddrinfo(found);
    if (answer.count == 0)
        answer = (struct answer){.result = failure_of(status), .lifetime_ms = SHORTEST_LIFE_MS};
    dns.answered(context, &answer);
}

bool dns_open(void (*answered)(void *, const struct answer *), struct error *error)
{
    char dns_only[] = "b";
    struct ares_options options = {
        .sock_state_cb = on_socket_state, .lookups = dns_only, .timeout = 2000, .tries = 2};
    int chosen = ARES_OPT_SOCK_STATE_CB | ARES_OPT_LOOKUPS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES;
    dns.answered = answered;
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (status == ARES_SUCCESS)
        status = ares_init_options(&dns.channel, &options, chosen);
    if (status != ARES_SUCCESS)
        return fail(error, "cannot set up DNS: %s", ares_strerror(status));
    const char *servers = getenv(NAMESERVERS_VARIABLE);
    if (servers && ares_set_servers_ports_csv(dns.channel, servers) != ARES_SUCCESS)
        return fail(error, NAMESERVERS_VARIABLE " is not a list such as 10.0.0.2,10.0.0.3:5353");
    return true;
}

void dns_ask(const char *host, void *context)
{
    struct ares_addrinfo_hints hints = {
        .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM, .ai_flags = ARES_AI_NOSORT};
    ares_getaddrinfo(dns.channel, host, NULL, &hints, on_result, context);
    set_timer();
}
