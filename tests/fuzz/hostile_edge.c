/* Plays an edge in an attacker's hands against a whole egress, in one process, and asserts that the
 * secret never comes back over the link, nor reaches the log or a host that it is not bound to.
 *
 * The input is link events, each a type, a one-byte length and a payload. The two bytes after
 * ".test" are replaced by the origin's port. The origin listens on loopback under two names, and
 * echoes each request's head. */
#include <netinet/in.h>
#include <stdlib.h>

#include "audit/protocol.h"
#include "base/file.h"
#include "config/load.h"
#include "proxy/egress/control.h"
#include "proxy/egress/egress.h"
#include "proxy/egress/exchange.h"
#include "proxy/egress/throttle.h"
#include "proxy/http/stream.h"

#define SECRET "sk-9f8e7d6c5b4a39281706"
#define PLACEHOLDER "placeholder-0123456789"
#define POLICY                                                                                     \
    "{version: 1, network: {addresses: [127.0.0.1], allow: ['bound.test:%1$u', 'free.test:%1$u',"  \
    " {host: 'tcp.test:%1$u', protocol: tcp}, {host: 'tls.test:%1$u', protocol: tls-passthrough}," \
    " {host: 'rule.test:%1$u', mcp: {tools: [a]}}]}, secrets: {KEY: {hosts:"                       \
    " ['http://bound.test:%1$u'], in_query: [key], in_form: [key], in_path: ['/bot{}/']}}}"

struct visit {
    struct list node;
    struct stream *stream;
};

static struct {
    struct watch listener;
    uint16_t port;
    struct list visits;
    size_t secrets_seen;
} origin;

static struct buf config, data_from_link;
static struct channel *supervisor, *auditor, *edge;
static bool is_busy;

static void require(bool holds)
{
    if (!holds)
        abort();
}

static bool has_secret(struct slice bytes)
{
    return slice_find(bytes, SLICE(SECRET)) != NOT_FOUND;
}

static void end_visit(void *context, const char *why)
{
    (void)why;
    struct visit *visit = context;
    list_remove(&visit->node);
    stream_abort(visit->stream);
    free(visit);
}

static void add_in_fragments(struct buf *out, struct slice head)
{
    buf_add_text(out, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
    for (size_t i = 0; i < head.len; i++)
        buf_printf(out, "%c\1%c", (i == 0 ? 1 : 0) | (i + 1 == head.len ? 0x80 : 0), head.ptr[i]);
}

static void add_in_every_part(struct buf *out, struct slice head)
{
    struct slice line = slice_head(head, slice_find_byte(head, '\r'));
    buf_printf(out, "HTTP/1.1 200 %.*s\r\nEcho: %.*s\r\nTransfer-Encoding: chunked\r\n\r\n",
               SLICE_ARGS(line), SLICE_ARGS(line));
    for (size_t i = 0; i < head.len; i++)
        buf_printf(out, "1\r\n%c\r\n", head.ptr[i]);
    buf_printf(out, "0\r\nEcho: %.*s\r\n\r\n", SLICE_ARGS(line));
}

static void on_request(void *context)
{
    struct visit *visit = context;
    struct slice input = stream_input(visit->stream);
    size_t end = slice_find(input, SLICE("\r\n\r\n"));
    is_busy = true;
    if (stream_has_ended(visit->stream))
        stream_shutdown(visit->stream);
    if (end == NOT_FOUND)
        return;
    struct slice head = slice_head(input, end);
    if (has_secret(head)) {
        require(slice_find(head, SLICE("\r\nHost: bound.test:")) != NOT_FOUND);
        origin.secrets_seen++;
    }
    if (slice_find(head, SLICE("\r\nUpgrade: ")) == NOT_FOUND)
        add_in_every_part(stream_output(visit->stream), head);
    else
        add_in_fragments(stream_output(visit->stream), head);
    stream_consume(visit->stream, input.len);
}

static void on_visitor(struct watch *watch, uint32_t events)
{
    (void)events;
    static const struct stream_handler handler = {.received = on_request, .failed = end_visit};
    struct visit *visit = calloc(1, sizeof *visit);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    require(visit && fd >= 0);
    visit->stream = stream_new(fd, &handler, visit);
    list_append(&origin.visits, &visit->node);
    is_busy = true;
}

static void start_origin(void)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof name;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    require(fd >= 0 && bind(fd, (struct sockaddr *)&name, size) == 0 && listen(fd, 1024) == 0 &&
            getsockname(fd, (struct sockaddr *)&name, &size) == 0 &&
            watch_start(&origin.listener, fd, EPOLLIN, on_visitor));
    origin.port = ntohs(name.sin_port);
}

static void make_config(void)
{
    SCOPED(buf_free) struct buf text = {0}, packed = {0};
    SCOPED(report_free) struct report report = {0};
    SCOPED(gateway_free) struct gateway *gateway = gateway_new();
    const char *names[] = {"bound.test=127.0.0.1", "free.test=127.0.0.1", "tcp.test=127.0.0.1",
                           "tls.test=127.0.0.1", "rule.test=127.0.0.1"};
    struct upstream_flags flags = {.resolve = {names, COUNT(names)}, .proxy = "none"};
    buf_printf(&text, POLICY, origin.port);
    SCOPED(policy_free)
    struct policy *policy =
        policy_load(&(struct policy_request){.text = buf_slice(&text)}, &report);
    report_print(&report, false);
    require(policy && gateway_apply_flags(gateway, &flags, &report));
    gateway_pack(gateway, &packed);
    wire_add_slice(&config, slice_make(buf_text(&packed), buf_len(&packed)));
    buf_clear(&packed);
    policy_pack(policy, &packed);
    wire_add_slice(&config, slice_make(buf_text(&packed), buf_len(&packed)));
    wire_add_slice(&config, SLICE(""));
    wire_add_u32(&config, 0);
    for (int part = 0; part < PART_COUNT; part++)
        wire_add_slice(&config, part == PART_VALUE ? SLICE(PLACEHOLDER) : SLICE(""));
}

static bool on_message(void *context, struct channel_message *message)
{
    struct slice payload = message->payload.rest;
    is_busy = true;
    require(!has_secret(payload));
    if (context == &auditor) {
        wire_add_u32(channel_begin(auditor, AUDIT_WRITTEN), 1);
        channel_end(auditor);
    } else if (message->type == LINK_DATA) {
        buf_add(&data_from_link, slice_from(payload, sizeof(uint32_t)));
    }
    return true;
}

static void on_closed(void *context)
{
    (void)context;
}

/* Returns the other end. */
static int open_channel(struct channel **channel)
{
    int pair[2];
    struct error error;
    require(channel_socket_pair(pair, &error));
    *channel = channel_new(pair[0], &(struct channel_setup){.received = on_message,
                                                            .closed = on_closed,
                                                            .context = channel,
                                                            .message_limit = MIB});
    return pair[1];
}

static void hand_over(enum egress_order order, struct channel **channel)
{
    SCOPED(fd_close) int fd = open_channel(channel);
    channel_begin(supervisor, (uint16_t)order);
    channel_attach(supervisor, fd);
    channel_end(supervisor);
}

static void settle(void)
{
    for (int quiet = 0; quiet < 4; quiet = is_busy ? 0 : quiet + 1) {
        is_busy = false;
        loop_turn(0);
    }
}

static void start_egress(void)
{
    egress_start(open_channel(&supervisor));
    hand_over(EGRESS_START, &edge);
    hand_over(EGRESS_AUDITOR, &auditor);
    channel_send(supervisor, EGRESS_CONFIG, buf_slice(&config));
    struct buf *out = channel_begin(supervisor, EGRESS_SECRET);
    wire_add_slice(out, SLICE("KEY"));
    wire_add_u8(out, PART_VALUE);
    wire_add_slice(out, SLICE(SECRET));
    wire_add_slice(out, SLICE(""));
    channel_end(supervisor);
    channel_send(supervisor, EGRESS_COMMIT, SLICE(""));
    settle();
}

static void stop_egress(void)
{
    /* The auditor shares this loop, so it must have answered before egress waits for it. */
    exchanges_end_all();
    throttle_stop();
    settle();
    for (int tries = 0; tries < 10 && !audit_drain(egress.audit, 0); tries++)
        settle();
    egress_stop();
    channel_free(supervisor);
    channel_free(auditor);
    channel_free(edge);
    for (struct list *node; (node = list_first(&origin.visits));)
        end_visit(CONTAINER_OF(node, struct visit, node), NULL);
    settle();
    require(!has_secret(buf_slice(&data_from_link)));
}

static void send_event(uint8_t type, struct slice payload)
{
    struct buf *out = channel_begin(edge, type);
    size_t name = slice_find(payload, SLICE(".test"));
    if (name != NOT_FOUND && type != LINK_LOOKUP) {
        buf_add(out, slice_head(payload, name + strlen(".test")));
        wire_add_u16(out, origin.port);
        payload = slice_from(payload, name + strlen(".test") + sizeof origin.port);
    }
    buf_add(out, payload);
    channel_end(edge);
}

/* The control: an honest request does take the secret to the origin, and its echo does return. */
static void prove_the_setup(void)
{
    start_egress();
    struct head head = {.method = SLICE("GET"),
                        .host = SLICE("bound.test"),
                        .port = origin.port,
                        .target = SLICE("/?key=" PLACEHOLDER),
                        .body_length = BODY_NONE};
    link_send(edge, &(struct link_event){.type = LINK_HEAD, .id = 1, .head = head});
    for (int turn = 0; turn < 1000 && !buf_len(&data_from_link); turn++)
        loop_turn(10);
    stop_egress();
    require(origin.secrets_seen == 1 && slice_starts(buf_slice(&data_from_link), "GET /?key=***"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!origin.port) {
        start_origin();
        make_config();
        prove_the_setup();
    }
    struct wire input = {.rest = slice_make(data, size)};
    /* The fuzzer learns it from comparisons, as no edge can. */
    if (slice_find(input.rest, slice_head(SLICE(SECRET), 6)) != NOT_FOUND)
        return -1;
    buf_clear(&data_from_link);
    start_egress();
    while (input.rest.len && !input.failed) {
        uint8_t type = wire_u8(&input);
        if (type == 0) /* a pause, in which egress can answer */
            settle();
        else
            send_event(type, wire_take(&input, wire_u8(&input)));
    }
    settle();
    stop_egress();
    return 0;
}
