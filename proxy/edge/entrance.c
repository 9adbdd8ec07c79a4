/* A connection's first stage, on the proxy listener and on the transparent one. */
#include "proxy/edge/connection.h"
#include "proxy/edge/names.h"
#include "proxy/edge/socks_message.h"

static void tell_protocol(struct connection *connection)
{
    struct slice input = stream_input(connection->stream);
    stream_pause(connection->stream, false);
    if (input.len && input.ptr[0] == SOCKS_VERSION)
        socks_begin(connection);
    else if (input.len)
        http1_begin(connection);
    else if (stream_has_ended(connection->stream) || connection_should_end(connection))
        connection_drop(connection);
}

void greeting_begin(struct connection *connection)
{
    static const struct stage greeting = {.advance = tell_protocol, .expire = connection_drop};
    connection_enter(connection, &greeting);
}

static void await_verdict(struct connection *connection)
{
    stream_pause(connection->stream, stream_input(connection->stream).len >= CONNECTION_SLACK);
}

/* The client believes that it has reached the host, in a protocol that is not known yet, so the
 * only refusal that it is sure to understand is a reset. */
static void hear_verdict(struct connection *connection, const struct link_event *event)
{
    if (event->type == LINK_ACCEPT)
        connection_go_inside(connection, event->is_tunnel);
    else if (!edge_exchange_is_open(&connection->exchange))
        connection_abort(connection);
}

void transparent_begin(struct connection *connection)
{
    static const struct stage asking = {.advance = await_verdict, .hear = hear_verdict};
    const struct endpoint *destination = &connection->client.destination;
    struct address_text literal = address_format(&destination->address);
    struct host host;
    connection_enter(connection, &asking);
    if (destination->port &&
        (names_find(&destination->address, &host) || host_normalise(slice_of(literal.text), &host)))
        connection_ask(connection, slice_of(host.name), destination->port);
    else
        connection_abort(connection);
}
