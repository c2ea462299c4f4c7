/* The collector process, which libmip.so and `mip run` start. Its first line is its folder. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "record/collector.h"
#include "store/clock.h"

/* It must not hold the program's pipes open, nor its folder in use. */
static void let_go(bool keeps_stdin)
{
    int nowhere = open("/dev/null", O_RDWR);
    for (int fd = keeps_stdin ? STDOUT_FILENO : STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nowhere, fd);
    if (nowhere > STDERR_FILENO)
        close(nowhere);
    g_chdir("/");
}

static void shed_inheritance(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    umask(umask(0) & 077);
    if (fcntl(STDIN_FILENO, F_GETFD) < 0)
        open("/dev/null", O_RDONLY);
}

/* Left to itself, glibc raises both limits to suit the largest block so far, and then keeps that much for
 * each thread for good. */
static void give_back_freed_memory(void)
{
    enum { LIMIT = 256 << 10 };
    mallopt(M_MMAP_THRESHOLD, LIMIT);
    mallopt(M_TRIM_THRESHOLD, LIMIT);
}

static int run(int argc, char **argv, GError **error)
{
    gboolean follow = FALSE;
    g_autofree char *waiting = NULL;
    const GOptionEntry flags[] = {
        {"follow", 0, 0, G_OPTION_ARG_NONE, &follow, "Print the reports' paths when the first process ends",
         NULL},
        {"take-over", 0, 0, G_OPTION_ARG_FILENAME, &waiting, "Serve the recording that mip-wait has watched",
         "FOLDER"},
        {0},
    };
    if (!command_parse(&collect_command, flags, NULL, &argc, &argv, error))
        return EXIT_BAD_USAGE;
    shed_inheritance();
    give_back_freed_memory();
    g_autofree char *folder = g_get_current_dir();
    g_autoptr(Settings) settings = settings_read(environ, folder);
    bool is_tsc = settings->clock == CLOCK_CHOICE_AUTO && clock_tsc_is_trusted();
    g_autoptr(Store) store = waiting ? store_take_over(waiting, STDIN_FILENO, error)
                                     : store_create(settings->buffer_mib, is_tsc, error);
    if (!store)
        return EXIT_BAD_INPUT;
    printf("%s\n", store->folder);
    fflush(stdout);
    FILE *launcher = follow ? fdopen(dup(STDOUT_FILENO), "w") : NULL;
    let_go(follow);
    collector_run(store, folder, launcher);
    return 0;
}

const Command collect_command = {"collect", "", NULL, "LD_PRELOAD=libmip.so ./server   # starts it by itself",
                                 run};
