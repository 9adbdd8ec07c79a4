#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/file.h"

struct inbox {
    size_t messages, bytes, fds;
    bool is_closed;
};

static bool count_message(void *context, struct channel_message *message)
{
    struct inbox *inbox = context;
    inbox->messages++;
    inbox->bytes += message->payload.rest.len;
    for (size_t i = 0; i < message->fd_count; i++)
        inbox->fds += fcntl(message->fds[i], F_GETFD) == FD_CLOEXEC;
    return true;
}

static void note_closed(void *context)
{
    ((struct inbox *)context)->is_closed = true;
}

static struct inbox near_inbox, far_inbox;
static struct channel *near, *far;

static void open_pair(size_t limit, bool accepts_fds)
{
    int fds[2];
    struct error error;
    cr_assert(channel_socket_pair(fds, &error));
    struct channel_setup setup = {.received = count_message,
                                  .closed = note_closed,
                                  .context = &near_inbox,
                                  .message_limit = limit,
                                  .accepts_fds = accepts_fds};
    near = channel_new(fds[0], &setup);
    setup.context = &far_inbox;
    far = channel_new(fds[1], &setup);
}

static void turn_until(size_t messages)
{
    for (int turns = 0; turns < 5000 && far_inbox.messages < messages && !far_inbox.is_closed;)
        turns++, loop_turn(10);
}

Test(channel, carries_more_than_a_socket_holds)
{
    static char large[3 * 1024 * 1024];
    open_pair(sizeof large, false);
    channel_send(near, 1, slice_make(large, sizeof large));
    channel_send(near, 2, SLICE("after"));
    turn_until(2);
    cr_assert_eq(far_inbox.bytes, sizeof large + 5);
}

Test(channel, each_message_gets_its_descriptor_however_many_wait)
{
    open_pair(0, true);
    for (int i = 0; i < 300; i++) {
        channel_begin(near, 1);
        channel_attach(near, STDERR_FILENO);
        channel_end(near);
    }
    turn_until(300);
    cr_assert_eq(far_inbox.fds, 300);
}

Test(channel, a_message_past_the_limit_closes_it)
{
    open_pair(4, false);
    channel_send(near, 1, SLICE("fits"));
    channel_send(near, 1, SLICE("too long"));
    turn_until(2);
    cr_assert(far_inbox.is_closed);
    cr_assert_eq(far_inbox.messages, 1);
}

Test(channel, a_descriptor_that_is_not_wanted_closes_it)
{
    open_pair(0, false);
    channel_begin(near, 1);
    channel_attach(near, STDERR_FILENO);
    channel_end(near);
    turn_until(1);
    cr_assert(far_inbox.is_closed);
}

Test(channel, what_was_sent_before_leaving_arrives)
{
    open_pair(16, false);
    channel_send(near, 1, SLICE("last words"));
    cr_assert(channel_flush(near, 1000));
    channel_free(near);
    channel_send(far, 1, SLICE("unheard"));
    turn_until(2);
    cr_assert(far_inbox.is_closed);
    cr_assert_eq(far_inbox.messages, 1);
}

Test(channel, an_unhurried_message_waits_for_company_but_not_for_ever)
{
    open_pair(16, false);
    channel_send_unhurried(near, 1, SLICE("first"));
    cr_assert_gt(channel_backlog(near), 0);
    channel_send(near, 2, SLICE("second"));
    loop_turn(0);
    cr_assert_eq(channel_backlog(near), 0);
    channel_send_unhurried(near, 3, SLICE("alone"));
    turn_until(3);
    cr_assert_eq(far_inbox.messages, 3);
}
