/* Where the library starts, learns of new modules, and ends. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/stderr.h"
#include "base/thread.h"
#include "cuda/cuda.h"
#include "hook/interest.h"
#include "hook/interposed.h"
#include "hook/modules.h"
#include "hook/stubs.h"
#include "python/python.h"
#include "ring/ring.h"
#include "session/environment.h"
#include "session/request.h"
#include "session/session.h"
#include "session/spawn.h"

enum { FLOOR_CALLS = 200 };

/* Registered before main's own handlers and the loader's, so it runs after them and all destructors. */
static void on_normal_exit(int status, UNUSED void *unused)
{
    request_note_status(status);
    if (this_process.is_original && !session.may_be_confined)
        modules_update(true);
    request_exit();
}

/* exit() runs the destructors of its thread's variables before any handler. */
extern int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *inside_module);

static void before_exit_handlers(UNUSED void *unused)
{
    if (this_process.is_original && !session.may_be_confined)
        stderr_keep();
}

/* A child must not inherit a module half patched, or the loader's list locked by this library. */
static void before_fork(void)
{
    thread_self()->locked_for_fork = request_lock();
}

static void after_fork_in_parent(void)
{
    if (thread_self()->locked_for_fork)
        request_unlock();
}

static void after_fork_in_child(void)
{
    after_fork_in_parent();
    session_note_fork();
    ring_note_fork();
}

/* Until the collector is there, only the TSC is read as hooks will read it. */
static void measure_floor(void)
{
    static _Atomic bool is_measured;
    if ((!session.clock_is_tsc && session_is_early()) || atomic_exchange(&is_measured, true))
        return;
    /* They fit a new ring's first chunk. With no ring, they would count as dropped calls of the program's. */
    for (int i = ring_open() ? FLOOR_CALLS : 0; i > 0; i--)
        floor_probe();
}

static void start(void)
{
    interposed_setup();
    if (&mip_is_the_program || getauxval(AT_SECURE) || !thread_setup())
        return;
    stderr_remember();
    if (!session_open(any_module_is_of_interest))
        return;
    for (const char *setting = session_answer(session.welcome->environment); *setting;
         setting += strlen(setting) + 1)
        environment_set(strdup(setting));
    ring_setup();
    cuda_setup();
    python_setup();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    on_exit(on_normal_exit, NULL);
    if ((this_process.block->is_root || this_process.block->is_early) && !session.welcome->is_quiet)
        __cxa_thread_atexit_impl(before_exit_handlers, NULL, &session);
    at_quick_exit(request_exit);
    measure_floor();
}

/* Nearly every module's _init calls this if it is defined: after relocation and before constructors, so
 * before any thread can be running in that module. Wrapping dlopen instead would lose its caller's
 * RUNPATH. The first call may come before this library's own constructor. */
__attribute__((visibility("default"))) void __gmon_start__(void)
{
    static bool started;
    if (!started && environ) {
        int error = errno;
        started = true;
        start();
        errno = error;
    }
    if (session.welcome) {
        modules_update(false);
        measure_floor();
    }
    spawn_finish();
}

/* For a program whose own __gmon_start__, from -pg, hides the one above. */
__attribute__((constructor)) static void construct(void)
{
    __gmon_start__();
}

/* A shared AddressSanitizer would refuse to start behind this library. It need not: what is interposed
 * here is passed on to it. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
