#include "netpolicy/lock.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_NAMESPACE 77

/* The second attempt is on a namespace that is in use, as a machine's own is. */
static int lock_twice(void)
{
    struct lock_sockets first, second;
    struct error error;
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0)
        return NO_NAMESPACE;
    if (!lock_fresh_namespace(0, &first, &error))
        return 1;
    return lock_fresh_namespace(0, &second, &error) || !strstr(error.text, "in use") ? 2 : 0;
}

Test(lock, takes_only_a_fresh_namespace)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        _exit(lock_twice());
    cr_assert(pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    if (WEXITSTATUS(status) == NO_NAMESPACE)
        cr_skip_test("needs user namespaces");
    cr_assert_eq(WEXITSTATUS(status), 0);
}
