/* The user's end of the control channel. */
#include "cli/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/ticket.h"

enum { LIST_SECONDS = 5, REPLY_SECONDS = 30, CHANGE_SECONDS = 120 };

static char *read_excuse(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, SOCKET_FILE, NULL);
    char *excuse;
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) && g_file_get_contents(path, &excuse, NULL, NULL)
               ? excuse
               : NULL;
}

/* Else it finds the order at its next tick. */
static void wake_collector(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, RECORDING_FILE, NULL);
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    Header *recording = fd >= 0 && lseek(fd, 0, SEEK_END) >= POOL_OFFSET
                            ? mmap(NULL, sizeof *recording, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                            : MAP_FAILED;
    if (recording != MAP_FAILED) {
        recording->orders++;
        futex_ring(&recording->doorbell);
        munmap(recording, sizeof *recording);
    }
    if (fd >= 0)
        close(fd);
}

/* Returns 0, or the cause of failure. */
static int exchange(int fd, const char *folder, const Order *order, GString *reply)
{
    char buffer[1 << 16];
    channel_set_timeout(fd, SO_SNDTIMEO, SEND_SECONDS);
    channel_set_timeout(fd, SO_RCVTIMEO,
                        (order->verb == VERB_CAPTURE ? order->number : 0) +
                            (order->verb == VERB_LIST ? LIST_SECONDS
                             : order->entries         ? CHANGE_SECONDS
                                                      : REPLY_SECONDS));
    int length = snprintf(buffer, sizeof buffer, "%s %d %g %s\n", verb_names[order->verb], order->pid,
                          order->number, order->entries ?: "");
    if (!channel_attach(fd, folder, connect) || send(fd, buffer, (size_t)length, MSG_NOSIGNAL) != length)
        return errno;
    wake_collector(folder);
    for (ssize_t count; (count = recv(fd, buffer, sizeof buffer, 0)) != 0;) {
        if (count > 0)
            g_string_append_len(reply, buffer, count);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

GPtrArray *ask_collector(const char *folder, const Order *order, GError **error)
{
    g_autoptr(GString) reply = g_string_new(NULL);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), cause = errno;
    if (fd >= 0) {
        cause = exchange(fd, folder, order, reply);
        close(fd);
    }
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(g_free);
    size_t at = 0;
    for (; at < reply->len && reply->str[at]; at += strlen(reply->str + at) + 1)
        g_ptr_array_add(records, g_strdup(reply->str + at));
    if (!cause && at < reply->len)
        return g_steal_pointer(&records);
    g_autofree char *excuse = read_excuse(folder);
    if (excuse)
        fail(error,
             "the collector takes no orders, as it could not open a Unix socket (%s); under systemd, add "
             "AF_UNIX to RestrictAddressFamilies",
             excuse);
    else if (cause == EAGAIN)
        fail(error, "the collector of %s does not answer; is it stopped?", folder);
    else if (!cause || cause == ENOENT || cause == ECONNREFUSED || cause == ECONNRESET || cause == EPIPE)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOENT, "the collector of %s has ended", folder);
    else
        fail(error, "cannot reach the collector of %s: %s", folder, g_strerror(cause));
    return NULL;
}
