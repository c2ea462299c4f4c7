#include "session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/stderr.h"
#include "session/ancestors.h"
#include "session/environment.h"
#include "session/pool.h"
#include "session/request.h"
#include "session/spawn.h"

/* mip-wait makes room for the blocks and first rings of so many. */
enum { EARLY_LIMIT = 8 };

Session session;
ThisProcess this_process;

/* What a child of fork tells the collector about its past. */
static struct {
    uint32_t python_sender, outcome_count;
    bool is_foreign;
    Outcome outcomes[OUTCOME_LIMIT];
    char program[sizeof((ProcessBlock *)0)->program];
} heritage;

/* A file's lock outlives its descriptor for as long as any process has it mapped, children of fork
 * included. So the collector knows whether the tree still lives; and one that is leaving takes the lock. */
static void *_Atomic presence;

static uintptr_t vdso;

uint64_t session_monotonic_ns(void)
{
    struct timespec now = {0};
    uint64_t offset = vdso && session.welcome && !session_is_early() ? session.preface->vdso_clock_offset : 0;
    if (offset)
        ((int (*)(clockid_t, struct timespec *))(vdso + offset))(CLOCK_MONOTONIC, &now);
    else
        sys(clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Where Yama lets only ancestors at a process's memory, the collector needs leave. Fork forgets it. */
static void admit_collector(void)
{
    if (session.welcome && session.welcome->collector && !heritage.is_foreign && !session.may_be_confined)
        sys(prctl, PR_SET_PTRACER, session.welcome->collector);
}

static ProcessBlock *register_process(void)
{
    uint32_t chunk = pool_take(POOL_RESERVE);
    if (chunk == NO_CHUNK)
        return NULL;
    ProcessBlock *block = chunk_at(session.recording, chunk);
    memset(block, 0, offsetof(ProcessBlock, outcomes));
    block->head.kind = CHUNK_PROCESS;
    block->serial = session.recording->serials++ % INT32_MAX + 1; /* an epoch has room for 31 bits */
    block->pid = this_process.pid = (int32_t)sys(getpid, 0);
    block->ppid = (int32_t)sys(getppid, 0);
    block->setup = session.setup;
    block->is_early = this_process.is_original && session.welcome;
    block->python_sender = heritage.python_sender;
    block->is_foreign = heritage.is_foreign |= session.setup && block->ppid == 0;
    block->started = this_process.forked_at ? this_process.forked_at : session_clock();
    memcpy(block->program, heritage.program, sizeof block->program);
    memcpy(block->outcomes, heritage.outcomes, heritage.outcome_count * sizeof(Outcome));
    block->outcome_count = heritage.outcome_count;
    if (!this_process.forked_at)
        admit_collector();
    /* The collector must learn of a process before any of its rings. */
    pool_announce(chunk);
    this_process.epoch = (uintptr_t)block->serial * 2 + 1;
    this_process.block = block;
    return block;
}

ProcessBlock *session_block(void)
{
    static const uintptr_t REGISTERING = 2;
    if (this_process.block)
        return this_process.block;
    /* With signals blocked, whoever waits below is another thread, and waits for a few stores. */
    uint64_t mask = sys_mask_signals(~0ULL);
    uintptr_t unregistered = 0;
    if (atomic_compare_exchange_strong(&this_process.epoch, &unregistered, REGISTERING)) {
        if (!register_process())
            this_process.epoch = 0;
    }
    while (this_process.epoch && !this_process.block)
        sys(sched_yield, 0);
    sys_mask_signals(mask);
    return this_process.block;
}

void session_note_fork(void)
{
    this_process.forked_at = session_clock();
    this_process.pid = (int32_t)sys(getpid, 0);
    heritage.is_foreign |= this_process.pid == 1 || sys(getppid, 0) == 0;
    admit_collector();
}

bool session_in_borrowed_memory(void)
{
    return this_process.block && sys(getpid, 0) != this_process.block->pid;
}

void session_count_loss(Loss loss)
{
    if (this_process.block)
        this_process.block->losses[loss]++;
    else
        session.recording->unclaimed_drops++;
}

uint32_t session_room_for_outcomes(void)
{
    return OUTCOME_LIMIT - heritage.outcome_count;
}

void session_forget_outcomes(bool (*is_in_use)(uint32_t plan))
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < heritage.outcome_count; i++)
        if (is_in_use(heritage.outcomes[i].plan))
            this_process.block->outcomes[kept] = heritage.outcomes[kept] = heritage.outcomes[i], kept++;
    this_process.block->outcome_count = heritage.outcome_count = kept;
}

void session_note_outcome(Outcome outcome)
{
    for (uint32_t i = 0; i < heritage.outcome_count; i++)
        if (memcmp(&heritage.outcomes[i], &outcome, sizeof outcome) == 0)
            return;
    heritage.outcomes[heritage.outcome_count] = outcome;
    this_process.block->outcomes[heritage.outcome_count] = outcome;
    this_process.block->outcome_count = ++heritage.outcome_count;
}

void session_note_python_sender(void)
{
    heritage.python_sender = this_process.block->serial;
}

static bool was_unmappable;

static void *map_file(long folder, const char *name, uint64_t size, int protection)
{
    long fd =
        sys(openat, folder, name, (protection & PROT_WRITE ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return NULL;
    void *mapping = NULL;
    if (protection != PROT_NONE || sys(flock, fd, LOCK_SH | LOCK_NB) == 0) {
        mapping = sys_map(0, size, protection, MAP_SHARED, fd);
        was_unmappable = was_unmappable || !mapping;
    }
    sys(close, fd);
    if (mapping)
        sys(madvise, mapping, size, MADV_DONTDUMP);
    return mapping;
}

void session_leave(void)
{
    void *mapping = atomic_exchange(&presence, NULL);
    if (mapping)
        sys(munmap, mapping, PAGE);
}

static void detach(void)
{
    session_leave();
    Session old = session;
    session = (Session){0};
    this_process.block = NULL;
    this_process.epoch = session.setup = 0;
    if (old.recording)
        sys(munmap, old.recording, recording_size(old.chunk_limit));
    if (old.preface)
        sys(munmap, old.preface, PLANS_LIMIT);
}

/* `is_own`: this process started that collector, so they share a PID namespace even if /proc will not say. */
static bool attach(long folder, bool is_own, bool can_wait)
{
    struct stat owner = {0}, plans = {0}, pid_namespace = {0};
    sys(stat, "/proc/self/ns/pid", &pid_namespace);
    if (sys(fstat, folder, &owner) != 0 || owner.st_uid != geteuid() || (owner.st_mode & 077) ||
        sys(newfstatat, folder, PLANS_FILE, &plans, 0) != 0 || plans.st_size < (off_t)sizeof(Preface))
        return false;
    const Preface *preface = session.preface = map_file(folder, PLANS_FILE, PLANS_LIMIT, PROT_READ);
    if (!preface || preface->version != CONTRACT_VERSION ||
        (preface->pid_namespace != pid_namespace.st_ino && (pid_namespace.st_ino || !is_own)))
        return false;
    session.chunk_limit = preface->chunk_limit;
    session.clock_is_tsc = preface->clock_is_tsc;
    vdso = getauxval(AT_SYSINFO_EHDR);
    session.recording =
        map_file(folder, RECORDING_FILE, recording_size(session.chunk_limit), PROT_READ | PROT_WRITE);
    presence = map_file(folder, PRESENCE_FILE, PAGE, PROT_NONE);
    if (!session.recording || !presence)
        return false;
    const Welcome *early = session_answer(preface->early_welcome);
    if (can_wait && preface->early_welcome && early->collector_due &&
        session.recording->serials < EARLY_LIMIT) {
        session.welcome = early;
        session.setup = EARLY_SETUP;
    }
    return request_block();
}

typedef enum { UNREACHABLE, DECLINED, WELCOMED } Reception;

static Reception say_hello(long folder)
{
    ProcessBlock *block = this_process.block;
    char name[64];
    snprintf(name, sizeof name, SETTINGS_FILE "%u", block->serial);
    if (!environment_save_settings(folder, name) || !request_ask(block, REQUEST_HELLO))
        return UNREACHABLE;
    stderr_write(request_text(block));
    if (!block->answer)
        return DECLINED;
    session.setup = block->setup;
    session.welcome = session_answer(block->answer);
    admit_collector();
    return WELCOMED;
}

static Reception join(const char *path, bool is_own, bool can_wait)
{
    long folder = sys(open, path, O_PATH | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    if (folder < 0)
        return UNREACHABLE;
    Reception reception = !attach(folder, is_own, can_wait) ? UNREACHABLE
                          : session.welcome                 ? WELCOMED
                                                            : say_hello(folder);
    sys(close, folder);
    if (reception != WELCOMED)
        detach();
    return reception;
}

bool session_open(bool (*is_of_interest)(void))
{
    if (sys(madvise, &this_process, sizeof this_process, MADV_WIPEONFORK) != 0) {
        stderr_give_up("this kernel lacks MADV_WIPEONFORK, which came with Linux 4.14");
        return false;
    }
    this_process.is_original = true;
    snprintf(heritage.program, sizeof heritage.program, "%s", program_invocation_short_name);

    static char setting[sizeof SESSION_VARIABLE + PATH_MAX] = SESSION_VARIABLE "=";
    char *folder = setting + sizeof SESSION_VARIABLE;
    const char *inherited = getenv(SESSION_VARIABLE);
    if (inherited && strcmp(inherited, "off") == 0)
        return false;
    /* Where no report could be written, the collector is to say so at once. */
    bool can_wait = !environment_has_settings() && !is_of_interest() && sys(access, ".", W_OK) == 0;
    Reception reception = inherited ? join(inherited, false, can_wait) : UNREACHABLE;
    if (reception != UNREACHABLE)
        return reception == WELCOMED;

    if (ancestors_find_recording(folder, PATH_MAX) && !(inherited && strcmp(folder, inherited) == 0))
        reception = join(folder, false, can_wait);
    if (reception == DECLINED)
        return false;
    /* When PID 1 exits, the kernel ends mip-wait before it can remove the recording. */
    if (reception == UNREACHABLE && spawn_collector(folder, PATH_MAX, can_wait && sys(getpid, 0) != 1)) {
        reception = join(folder, true, can_wait);
        if (reception == UNREACHABLE)
            stderr_give_up("cannot join the collector in %s%s", folder,
                           was_unmappable ? ": it takes 300 MiB of address space (ulimit -v)" : "");
    }
    /* The programs that this one starts would fail in the same way, and say so again. */
    if (reception != WELCOMED)
        memcpy(folder, "off", sizeof "off");
    environment_set(setting);
    return reception == WELCOMED;
}
