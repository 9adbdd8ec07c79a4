#include "proxy/resolver/client.h"

static void ask(const struct resolver_client *client, struct slice host)
{
    /* A resolver that has stopped reading must not make the backlog grow. */
    if (!client->channel || channel_backlog(client->channel) > MIB)
        return;
    wire_add_slice(channel_begin(client->channel, RESOLVER_QUESTION), host);
    channel_end(client->channel);
}

static void finish(struct lookup *lookup, const struct answer *answer)
{
    lookup_cancel(lookup);
    lookup->done(lookup, answer);
}

static bool on_answer(void *context, struct channel_message *message)
{
    struct resolver_client *client = context;
    struct slice host = wire_slice(&message->payload);
    struct answer answer;
    if (message->type != RESOLVER_ANSWER || !answer_decode(&message->payload, &answer))
        return false;
    /* Set apart first, as a callback may start or cancel any lookup. */
    struct list answered = {0};
    LIST_EACH (node, &client->lookups) {
        if (slice_equal(CONTAINER_OF(node, struct lookup, node)->host, host)) {
            list_remove(node);
            list_append(&answered, node);
        }
    }
    for (struct list *node; (node = list_take_first(&answered));)
        finish(CONTAINER_OF(node, struct lookup, node), &answer);
    return true;
}

static void on_closed(void *context)
{
    resolver_client_close(context);
}

void resolver_client_attach(struct resolver_client *client, int fd)
{
    resolver_client_close(client);
    client->channel =
        channel_new(fd, &(struct channel_setup){.received = on_answer,
                                                .closed = on_closed,
                                                .context = client,
                                                .message_limit = ANSWER_MESSAGE_LIMIT});
    LIST_EACH (node, &client->lookups) {
        ask(client, CONTAINER_OF(node, struct lookup, node)->host);
    }
}

void resolver_client_close(struct resolver_client *client)
{
    channel_free(client->channel);
    client->channel = NULL;
}

static void on_time_up(struct timer *timer)
{
    finish(CONTAINER_OF(timer, struct lookup, timer), &(struct answer){.result = ANSWER_TIMED_OUT});
}

void lookup_start(struct resolver_client *client, struct lookup *lookup, struct slice host,
                  int64_t wait_ms, void (*done)(struct lookup *, const struct answer *))
{
    lookup->host = host;
    lookup->done = done;
    list_append(&client->lookups, &lookup->node);
    timer_start(&lookup->timer, wait_ms, on_time_up);
    ask(client, host);
}

void lookup_cancel(struct lookup *lookup)
{
    list_remove(&lookup->node);
    timer_stop(&lookup->timer);
}
