#include "session/request.h"

#include "base/stderr.h"
#include "base/thread.h"
#include "session/session.h"

enum {
    POLL_MS = 20,
    SILENT_POLLS = 25,   /* half a second without a heartbeat: the collector is dead or stopped */
    KNOCK_POLLS = 4,     /* its main thread may be at a long job; another answers a knock */
    ANSWER_POLLS = 1500, /* it lives, but planning every function of a huge library takes seconds */
    START_POLLS = 150,   /* for its first heartbeat */
    LOCK_POLLS = 150,
};

enum { UNLOCKED, LOCKED, CONTENDED };

static uint64_t polls_since(uint64_t start)
{
    return (session_monotonic_ns() - start) / (POLL_MS * 1000000ULL);
}

bool request_lock(void)
{
    Thread *thread = thread_self();
    if (thread->holds_lock)
        return false;
    thread->holds_lock = true;
    uint32_t unlocked = UNLOCKED;
    if (atomic_compare_exchange_strong(&this_process.lock, &unlocked, LOCKED))
        return true;
    for (uint64_t start = session_monotonic_ns(); polls_since(start) < LOCK_POLLS;) {
        if (atomic_exchange(&this_process.lock, CONTENDED) == UNLOCKED)
            return true;
        sys_futex_wait(&this_process.lock, CONTENDED, POLL_MS);
    }
    thread->holds_lock = false;
    return false;
}

void request_unlock(void)
{
    if (atomic_exchange(&this_process.lock, UNLOCKED) == CONTENDED)
        sys_futex_wake(&this_process.lock);
    thread_self()->holds_lock = false;
}

static void ring_doorbell(void)
{
    session.recording->doorbell++;
    sys_futex_wake(&session.recording->doorbell);
}

bool request_ask(ProcessBlock *block, Request request)
{
    /* Having waited once for a silent collector, don't wait again until it shows life. */
    static bool was_silent;
    static uint32_t last_beat;
    Header *recording = session.recording;
    if (was_silent && request != REQUEST_HELLO && recording->heartbeat == last_beat)
        return false;
    /* An answer that is still to come would overwrite this request's fields. */
    if (block->answered != block->asked && request != REQUEST_EXIT)
        return false;

    block->request = request;
    uint32_t number = ++block->asked;
    ring_doorbell();

    /* Silence is counted in polls, not in time: a frozen container stops both sides at once. */
    uint64_t start = session_monotonic_ns(), poll = 0;
    was_silent = false;
    last_beat = recording->heartbeat;
    for (int silence = 0; silence < (last_beat ? SILENT_POLLS : START_POLLS);) {
        uint32_t answered = block->answered;
        if (answered == number)
            return true;
        if (poll >= ANSWER_POLLS)
            return false;
        sys_futex_wait(&block->answered, answered, POLL_MS);
        uint64_t now = polls_since(start);
        uint32_t beat = recording->heartbeat;
        silence = beat != last_beat ? 0 : silence + (now != poll);
        if (silence >= KNOCK_POLLS)
            sys_futex_wake(&recording->heartbeat);
        last_beat = beat;
        poll = now;
    }
    was_silent = true;
    return false;
}

ProcessBlock *request_block(void)
{
    Header *recording = session.recording;
    for (int poll = 0, served = 0; poll < START_POLLS && served < SILENT_POLLS && !session_block(); poll++) {
        ring_doorbell();
        sys_futex_wait(&recording->reserved, recording->reserved, POLL_MS);
        served += recording->heartbeat != 0;
    }
    return this_process.block;
}

const char *request_text(ProcessBlock *block)
{
    block->text[TEXT_LIMIT - 1] = '\0';
    return block->text;
}

bool request_send(Request request)
{
    if (!session.welcome || !request_lock())
        return false;
    ProcessBlock *block = session_block();
    bool is_answered = block && request_ask(block, request);
    if (is_answered)
        stderr_write(request_text(block));
    request_unlock();
    return is_answered;
}

void request_buffer(void)
{
    static _Atomic bool has_asked;
    if (!atomic_exchange(&has_asked, true))
        request_send(REQUEST_BUFFER);
}

/* The collector finds the request at its next tick, and the report follows the exit. */
static void announce_exit_without_system_calls(ProcessBlock *block)
{
    if (!block || thread_self()->vforked)
        return;
    block->request = REQUEST_EXIT;
    block->asked++;
}

void request_note_status(int status)
{
    if (this_process.block && !thread_self()->vforked)
        this_process.block->exit_status = 1U + (uint8_t)status;
}

/* There is nothing to report. The last to leave has mip-wait remove the recording. */
static void leave_early(void)
{
    announce_exit_without_system_calls(this_process.block);
    session.recording->has_seen_exit = true;
    sys_futex_wake(&session.recording->doorbell);
    uint64_t due = session.welcome->collector_due;
    if (due && session_monotonic_ns() > due && polls_since(due) >= START_POLLS / 2)
        stderr_write("mip: the collector did not start, so nothing was recorded; run `mip` to see why\n");
}

void request_exit(void)
{
    if (session.may_be_confined) {
        announce_exit_without_system_calls(this_process.block);
        return;
    }
    if (!this_process.block || session_in_borrowed_memory() || thread_self()->holds_lock)
        return;
    session_leave();
    if (session_is_early()) {
        leave_early();
        return;
    }
    if (!request_send(REQUEST_EXIT) && this_process.block->is_root && !session.welcome->is_quiet)
        stderr_write("mip: the collector does not answer; if it has died, `mip recover` writes the report\n");
}
