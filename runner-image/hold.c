/* Preloaded by --stop-at-exec. Every program asks the agent whether to wait before its main.
 *
 * It is linked against no C library, so that it loads beside any.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

__attribute__((constructor)) static void debugjob_held_before_main(void)
{
    static const struct sockaddr_un address = {AF_UNIX, "/debugjob/state/hold"};
    int errno_before = errno;
    int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct ucred peer;
    socklen_t size = sizeof peer;
    char order = 0;
    ssize_t count;

    if (connect(agent, (const struct sockaddr *)&address, sizeof address) == 0) {
        /* Not SIGSTOP, which a launcher would take for a fault. The agent releases by closing. */
        while ((count = read(agent, &order, 1)) > 0 || (count < 0 && errno == EINTR)) {
            /* A task: under Yama, the agent's gdb needs its leave. */
            if (count > 0 && order == 't' && !getsockopt(agent, SOL_SOCKET, SO_PEERCRED, &peer, &size))
                prctl(PR_SET_PTRACER, peer.pid, 0, 0, 0);
            /* Sent while gdb had it stopped, so the answer says that it has been continued. */
            if (count > 0 && order == 'g')
                send(agent, &order, 1, MSG_NOSIGNAL);
        }
    }
    close(agent);
    errno = errno_before;
}
