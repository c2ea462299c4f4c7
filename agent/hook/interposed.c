#include "hook/interposed.h"

#include <dlfcn.h>
#include <sys/prctl.h>

#include "hook/modules.h"
#include "hook/stubs.h"
#include "ring/ring.h"
#include "session/request.h"
#include "session/session.h"

enum { RETURN_ADDRESS = 7 }; /* its place among the arguments that interposed_entries.S saves */

/* Gets the call's arguments, and the real function; returns the function to jump to. */
typedef void *Before(const uintptr_t *arguments, void *real);

static void note_jump(Thread *thread, uintptr_t to)
{
    Lane *lane = thread->lanes[0].chunk ? lane_acquire(thread, false) : NULL;
    if (!lane)
        return;
    if (to / sizeof to > lane->dropped_key)
        lane->dropped_key = 0;
    lane_put(lane, EVENT_JUMP, to / sizeof to);
    lane_release(thread, lane);
}

/* The loader acts on the address of its caller. A hooked function that got here by a chain of jumps has a
 * stub for that: so the true one is put back, and the hooked call stays unfinished. */
static void *before_loader(const uintptr_t *arguments, void *real)
{
    uintptr_t *slot = (uintptr_t *)arguments + RETURN_ADDRESS;
    if (call_site_returning_to(*slot))
        note_jump(thread_self(), (uintptr_t)(slot + 1));
    for (const CallSite *site; (site = call_site_returning_to(*slot)); call_abandon(site))
        *slot = site->caller;
    return real;
}

static void note_opening(uintptr_t path, uintptr_t flags)
{
    for (const Listener *listener = listeners; listener; listener = listener->next)
        if (path && flags & RTLD_DEEPBIND && listener->on_deep_binding)
            listener->on_deep_binding((const char *)path);
}

static void *before_dlopen(const uintptr_t *arguments, void *real)
{
    note_opening(arguments[0], arguments[1]);
    return before_loader(arguments, real);
}

static void *before_dlmopen(const uintptr_t *arguments, void *real)
{
    if (arguments[0] == LM_ID_BASE)
        note_opening(arguments[1], arguments[2]);
    else if (this_process.block)
        session_count_loss(LOSS_NAMESPACES);
    return before_loader(arguments, real);
}

/* Finds the rare module that loads without calling __gmon_start__. */
static void *before_dlsym(const uintptr_t *arguments, void *real)
{
    before_loader(arguments, real);
    /* A child of fork may have inherited the lock on the loader's list held; dlsym does not need it. */
    const void *handle = (const void *)arguments[0];
    if (this_process.is_original || (handle != RTLD_DEFAULT && handle != RTLD_NEXT && !modules_know(handle)))
        modules_update(true);
    for (const Listener *listener = listeners; listener; listener = listener->next)
        if (arguments[1] && listener->on_dlsym)
            real = listener->on_dlsym(handle, (const char *)arguments[1], real);
    return real;
}

static uintptr_t saved_stack_pointer(const uintptr_t *jump_buffer)
{
    enum { SAVED_RSP = 6, POINTER_GUARD = 6, ROTATION = 17 }; /* glibc's PTR_MANGLE */
    uintptr_t mangled = jump_buffer[SAVED_RSP];
    return (mangled >> ROTATION | mangled << (64 - ROTATION)) ^
           ((uintptr_t *)thread_pointer())[POINTER_GUARD];
}

static void *before_longjmp(const uintptr_t *arguments, void *real)
{
    Thread *thread = thread_self();
    uintptr_t from = (uintptr_t)arguments, to = saved_stack_pointer((const uintptr_t *)arguments[0]);
    /* A signal handler, on this stack or its own, is jumping out past a writer that it interrupted. */
    uintptr_t writer = thread->gate;
    if (!(writer & 1) && to > writer && (from < writer || to < from)) {
        thread->second_lane_busy = false;
        thread->gate = GATE_SHUT;
    }
    note_jump(thread, to);
    return real;
}

static void *before_vfork(UNUSED const uintptr_t *arguments, void *real)
{
    Thread *thread = thread_self();
    session_block();
    thread->vforked = true;
    thread_shut_gate(thread);
    return real;
}

/* Without privileges, a seccomp filter must be preceded by the first of these. */
static void *before_prctl(const uintptr_t *arguments, void *real)
{
    if ((int)arguments[0] == PR_SET_NO_NEW_PRIVS || (int)arguments[0] == PR_SET_SECCOMP)
        session.may_be_confined = true;
    return real;
}

static void *before_exit(const uintptr_t *arguments, void *real)
{
    request_note_status((int)arguments[0]);
    request_exit();
    return real;
}

static void *before_exec(UNUSED const uintptr_t *arguments, void *real)
{
    if (this_process.block && !session_in_borrowed_memory())
        this_process.block->exec_at = session_clock();
    return real;
}

#define ROW(name, before) {#name, before},
static const struct {
    const char *name;
    Before *before;
} functions[] = {INTERPOSED(ROW)};

enum { FUNCTION_COUNT = sizeof functions / sizeof *functions };
static void *_Atomic real_functions[FUNCTION_COUNT];

static void *real_function(unsigned index)
{
    if (!real_functions[index]) {
        /* The next in line, which may be another preloaded library's. */
        static void *(*_Atomic libc_dlsym)(void *, const char *);
        if (!libc_dlsym)
            libc_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        real_functions[index] = libc_dlsym(RTLD_NEXT, functions[index].name);
    }
    return real_functions[index];
}

void *interposed_real_dlsym(void)
{
    return real_function(0);
}

void interposed_setup(void)
{
    for (unsigned i = 0; i < FUNCTION_COUNT; i++)
        real_function(i);
}

void *interposed_call(unsigned index, const uintptr_t *arguments)
{
    void *real = real_function(index);
    return session.welcome ? functions[index].before(arguments, real) : real;
}
