/* The contract between libmip.so and the collector. Private: both sides come from one build.
 *
 * A process tree shares two files in a folder that only the user can open:
 *   recording  written by both sides: a Header, the names, and a pool of chunks. The collector trusts
 *              nothing in it, and the library bounds every index that it reads there.
 *   plans      written by the collector alone, and mapped read-only: whatever steers the library. So a
 *              worker that dropped its privileges cannot hand its parent a patch. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define CONTRACT_VERSION 0x6d6970000000000cULL
#define BEST_PLACE "/dev/shm"
#define STORE_PREFIX "mip-recording-"
#define RECORDING_FILE "recording"
#define PLANS_FILE "plans"
#define PRESENCE_FILE "presence"  /* empty; each process of the tree has a shared lock on it */
#define SETTINGS_FILE "settings." /* and a serial: the process's own MIP_ variables, NUL-separated */

/* The program `mip` exports this and is not recorded, though a container preloads the library into it too. */
extern const char mip_is_the_program __attribute__((weak, visibility("default")));

/* ---- The variables that both sides know. The collector's base/settings.c lists the other settings. ---- */

#define SETTING_PREFIX "MIP_"
#define SESSION_VARIABLE "MIP_SESSION" /* names the folder to the programs that a process starts */
#define CONFIG_VARIABLE "MIP_CONFIG"
#define QUIET_VARIABLE "MIP_QUIET"
#define DEFAULT_BUFFER_MIB 32
#define SWITCH_WORDS "0, 1, off, on, false, true, no, yes" /* every second one turns a setting on */
/* In each, the first that is set counts: torchrun, for one, may itself run under Slurm. */
#define RANK_VARIABLES "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"
#define TORCH_LOG_VARIABLES "TORCH_DTRACE", "TORCH_TRACE"

/* ---- Events ---- */

typedef enum {
    EVENT_ENTER = 1,  /* a hooked function; key: the address of its return address, in words */
    EVENT_ENTER_TAIL, /* the same, by a jump from the hooked function that is open at that key */
    EVENT_EXIT,
    EVENT_UNWIND,  /* an exit by exception */
    EVENT_REENTER, /* a jump to a hooked function that is still open at that key: one more call */
    EVENT_JUMP,    /* longjmp; key: the stack pointer that it restores */
    EVENT_BEGIN,   /* a marked stage; key: tells it from others of its name that are suspended */
    EVENT_END,     /* of the innermost marked stage with that site and key; of any, for site 0 */
    EVENT_FAIL,    /* the innermost stage counts as an error when it ends */
    EVENT_SUSPEND, /* a marked stage leaves its thread without ending */
    EVENT_RESUME,
    EVENT_FORK,           /* this thread starts an OpenMP parallel region; key: the region */
    EVENT_JOIN,           /* this thread starts on its share of that region */
    EVENT_LOST_ENDS,      /* key: how many of the innermost stages ended while there was no room to say so */
    EVENT_AWAIT,          /* as EVENT_SUSPEND, of a coroutine that waits; a generator does not */
    EVENT_DATA = 16,      /* a word of the record that is to come on this thread */
    EVENT_END_DESCRIBED,  /* as EVENT_END, of a call that the next record describes */
    EVENT_RECORD,         /* key: how many of the latest words it has << RECORD_TYPE_BITS | its type */
    EVENT_RANGE_END,      /* as EVENT_END, of a stage that may have begun on another thread */
    EVENT_AWAIT_TASKS,    /* as EVENT_AWAIT, for other tasks of its event loop */
    EVENT_CHORE,          /* key: the Chores that this thread is at from now on, whatever stage it is in */
    EVENT_AWAIT_PEER,     /* as EVENT_AWAIT, for a lock, an event or a queue of its event loop */
    EVENT_RELEASE,        /* a task resolves the future that this marked stage awaits */
    EVENT_LEAVE_OUT = 26, /* until its end, calls are in no stage, and the open ones count as suspended */
    EVENT_LEAVE_OUT_END,  /* with the same word */
} EventKind;

typedef enum { CHORE_GC = 1, CHORE_COMPILE = 2 } Chores;

enum { KIND_BITS = 5, KEY_BITS = 44, RECORD_TYPE_BITS = 8, RECORD_WORDS = 8 };
#define KEY_MASK ((1ULL << KEY_BITS) - 1)

typedef struct {
    uint64_t stamp; /* clock << KIND_BITS | kind */
    uint64_t word;  /* site << KEY_BITS | key */
} Event;

static inline uint64_t event_word(uint32_t site, uint64_t key)
{
    return (uint64_t)site << KEY_BITS | (key & KEY_MASK);
}

/* ---- Names. A site is the offset of its Name in the names area, in units of NAME_UNIT. ---- */

enum { NAME_UNIT = 16, SITE_LIMIT = 1 << (64 - KEY_BITS), NAME_MAX_LENGTH = 4000 };
enum {
    SITE_NONE,
    SITE_FLOOR, /* the empty function that measures a hook's cost */
    SITE_OTHER, /* "*", the family of labels that have no other */
    SITE_FIRST
};
/* Python's three kinds are also in agent/python/assets/adapter.py. */
typedef enum {
    NAME_HOOK = 1,
    NAME_MARK,
    NAME_FUNCTION,
    NAME_MODULE,
    NAME_RANGE,
    NAME_CUDA, /* a call to the driver, other than these two */
    NAME_CUDA_SYNC,
    NAME_CUDA_COPY,
} NameKind;

/* A label such as "req-7 decode" belongs to its shape, "req-* decode", and that to its prefix, "req-*". */
typedef enum { RANK_OWN, RANK_SHAPE, RANK_PREFIX, RANKS } NameRank;

typedef struct {
    uint8_t kind, rank;
    uint16_t length;
    uint32_t next;   /* in its chain */
    uint32_t family; /* a site; SITE_NONE for a name that is never folded */
    union {
        _Atomic uint32_t members;     /* of a family */
        _Atomic uint32_t is_unproven; /* of a label with an id: it got its name without having repeated */
    };
    char text[]; /* what follows a NUL only tells it from others of that label */
} Name;

/* How the libraries of a tree find each other's names. The collector does not read it. */
enum { NAME_CHAINS = 1 << 15, NAME_LENGTHS = 64, SIGHTING_ROWS = 4096, SIGHTING_WAYS = 4 };
typedef struct {
    _Atomic uint32_t chains[NAME_CHAINS];                     /* by hash: the newest site */
    _Atomic uint64_t sightings[SIGHTING_ROWS][SIGHTING_WAYS]; /* of labels that were folded */
    _Atomic uint32_t loners[RANKS][NAME_LENGTHS];             /* the members of SITE_OTHER, by length */
    _Atomic uint32_t prefixed, label_units;
} NameIndex;

/* ---- Chunks, numbered from 1. Each holds part of a ring, or one process's block. ---- */

enum { CHUNK_SIZE = 8192, NO_CHUNK = 0 };
enum {
    MIB_IN_CHUNKS = (1 << 20) / CHUNK_SIZE,
    STEP_IN_CHUNKS = MIB_IN_CHUNKS / 4, /* how many are reserved at a time */
    RING_LIMIT = 16384,                 /* threads and processes that may hold a chunk beyond the buffer */
};
typedef enum { CHUNK_RING = 1, CHUNK_PROCESS } ChunkKind;

typedef struct {
    _Atomic uint32_t link; /* in the free list or the arrivals */
    uint32_t kind;
} ChunkHead;

/* A ring is a chain of chunks with one writer. The collector frees a chunk once it has read all of it
 * and `next` is set; both `used` and `next` are released after the events that they cover. */
#define RING_CLOSED UINT32_MAX
typedef struct {
    ChunkHead head;
    _Atomic uint32_t used; /* bytes of `events` */
    _Atomic uint32_t next; /* a chunk, NO_CHUNK while this one is being filled, or RING_CLOSED */
    _Atomic uint64_t dropped;
    uint32_t process; /* its serial */
    int32_t tid;
    uint32_t ring, sequence; /* which ring, and where in it: for `mip recover` */
    uint32_t padding[6];
    Event events[(CHUNK_SIZE - 64) / sizeof(Event)];
} RingChunk;

typedef enum {
    REQUEST_HELLO = 1, /* answer: a Welcome. The text comes back with lines for stderr. */
    REQUEST_PLAN,      /* text: a module's path; argument: its headers' hash. Answer: a Plan, or 0. */
    REQUEST_SNAPSHOT,
    REQUEST_RESET,
    REQUEST_EXIT,   /* answered once the report is written. The text comes back with lines for stderr. */
    REQUEST_BUFFER, /* calls may come at any moment; answered once there is room for them */
    REQUEST_PYTHON, /* text: a piece of a message; argument: its size, and PIECE_ flags */
} Request;

/* A message from the Python adapter is records of NUL-ended fields. Patterns go by their place in the
 * Welcome. function PATTERN SITE LABEL NAME MODULE REFUSAL    caveat SITE TEXT    miss PATTERN SCORE REASON
 *   probe PATTERN    stopped REASON    off REASON    note TEXT    section KEY JSON    torch
 * And as it takes a changed list: stage KIND PATTERN LABEL NAME MODULE    changed OFFSET */
enum { PIECE_FIRST = 1 << 16, PIECE_LAST = 1 << 17 };

typedef enum {
    PATCH_APPLIED,
    PATCH_DENIED,
    PATCH_NO_ROOM,
    PATCH_DIFFERS,
    PATCH_TOO_LATE,
    PATCH_SHADOW_STACK,
    PATCH_RESULTS
} PatchResult;

/* What became of a plan, or of one patch in a plan that was otherwise applied. */
#define WHOLE_PLAN 0xffffffU
typedef struct {
    _Alignas(uint64_t) uint32_t plan; /* its offset */
    uint32_t patch : 24, result : 8;
} Outcome;

typedef enum {
    LOSS_NO_RING,    /* dropped calls of threads that have no chunk to count them in */
    LOSS_CALL_SITES, /* dropped calls, for want of a return stub */
    LOSS_NAMES,      /* dropped calls, for want of room for their name */
    LOSS_REGIONS,    /* parallel regions whose workers were not followed */
    LOSS_MODULES,    /* modules that were not looked at */
    LOSS_NAMESPACES, /* calls of dlmopen, whose modules the library cannot see */
    LOSS_FACTS,      /* about requests */
    LOSSES
} Loss;

enum { OUTCOME_LIMIT = 448, TEXT_LIMIT = 4096 };
typedef struct {
    ChunkHead head;
    uint32_t serial;
    int32_t pid, ppid;
    uint32_t setup;           /* names its settings; inherited across fork, and 0 until a program's HELLO */
    uint32_t python_sender;   /* the serial of its nearest ancestor by fork to send REQUEST_PYTHON */
    uint32_t python_patterns; /* from the collector, if `mip ctl` has changed them: see Welcome's */
    uint32_t is_foreign;      /* in another PID namespace, where `pid` means another process */
    uint32_t is_early;        /* a new program that says no HELLO */
    uint32_t is_root;         /* from the collector: this process speaks for the tree */
    uint64_t started;         /* clock */
    _Atomic uint64_t exec_at; /* clock at its latest attempt to exec */
    _Atomic uint64_t losses[LOSSES];
    _Atomic uint32_t wants_cupti;          /* from the collector: time every kernel for now */
    _Atomic uint32_t has_default_stages;   /* from the collector: only modules of interest need a plan */
    uint32_t exit_status;                  /* 1 + the status that it exits with; 0 if unknown */
    uint64_t drained_until, calls_drained; /* from the collector, for `mip recover` */
    /* One request at a time. The library releases `asked` after the fields below and rings the doorbell;
     * the collector releases the same number in `answered`, a futex, after the answer and the text. */
    _Atomic uint32_t asked, answered;
    uint32_t request, answer;
    uint64_t argument;
    char program[128];
    _Atomic uint32_t outcome_count; /* the collector has taken them by the time that it answers a request */
    Outcome outcomes[OUTCOME_LIMIT];
    char text[TEXT_LIMIT];
} ProcessBlock;

_Static_assert(sizeof(RingChunk) == CHUNK_SIZE && sizeof(ProcessBlock) <= CHUNK_SIZE, "must fit a chunk");

/* ---- The recording ---- */

typedef struct {
    _Atomic uint32_t doorbell;  /* a futex */
    _Atomic uint32_t heartbeat; /* moves while the collector runs; at the latest, when this futex is woken */
    _Atomic uint32_t serials;   /* numbers processes */
    _Atomic uint32_t rings;     /* numbers rings */
    _Atomic uint32_t arrivals;  /* a stack of new rings and processes; the collector takes it whole */
    _Atomic uint32_t names_used, names_reserved; /* in sites; the file has room up to the second */
    _Atomic uint32_t orders;                     /* moves when `mip ctl` has left one in the socket */
    _Atomic uint64_t unclaimed_drops;            /* dropped calls of processes that got no block */
    _Atomic uint32_t has_seen_exit;              /* for mip-wait */
    char to_next_cache_line[20];
    _Atomic uint64_t free_list; /* a count of changes << 32 | a chunk */
    _Atomic int32_t free_count;
    _Atomic uint32_t fresh, reserved; /* chunks ever handed out, and chunks that the file has room for */
} Header;

enum {
    INDEX_OFFSET = 4096,
    NAMES_OFFSET = INDEX_OFFSET + (sizeof(NameIndex) + 4095) / 4096 * 4096,
    POOL_OFFSET = NAMES_OFFSET + SITE_LIMIT * NAME_UNIT
};

static inline uint64_t recording_size(uint32_t chunk_limit)
{
    return POOL_OFFSET + (uint64_t)chunk_limit * CHUNK_SIZE;
}

static inline void *chunk_at(Header *recording, uint32_t chunk)
{
    return (char *)recording + POOL_OFFSET + (uint64_t)(chunk - 1) * CHUNK_SIZE;
}

static inline Name *name_at(Header *recording, uint32_t site)
{
    return (Name *)((char *)recording + NAMES_OFFSET + (uint64_t)site * NAME_UNIT);
}

static inline NameIndex *name_index(Header *recording)
{
    return (NameIndex *)((char *)recording + INDEX_OFFSET);
}

static inline uint32_t name_units(uint32_t length)
{
    return (uint32_t)(sizeof(Name) + length + NAME_UNIT - 1) / NAME_UNIT;
}

/* Room for a name of `length` bytes, or SITE_NONE. Both sides add names. */
static inline uint32_t name_allocate(Header *recording, uint32_t length)
{
    uint32_t units = name_units(length), site = recording->names_used;
    do {
        if (site >= SITE_LIMIT - units || site + units > recording->names_reserved)
            return SITE_NONE;
    } while (!atomic_compare_exchange_weak(&recording->names_used, &site, site + units));
    return site;
}

/* FNV-1a. Over a module's program headers, it tells whether a file is the one that was loaded. */
static inline uint64_t contract_hash(const void *bytes, uint64_t size)
{
    uint64_t hash = 0xcbf29ce484222325ULL;
    for (uint64_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ULL;
    return hash;
}

/* ---- The plans file: a Preface, then answers. Offsets count from its start. ---- */

enum { PLANS_LIMIT = 128 << 20 };

/* The TSC is the clock where the kernel lists it here. The text is read in after a space. */
#define CLOCK_SOURCES_FILE "/sys/devices/system/clocksource/clocksource0/available_clocksource"
#define TSC_SOURCE " tsc "
typedef char ClockSources[256];

typedef struct {
    uint64_t version;
    uint64_t pid_namespace;     /* its inode; a program in another one needs a collector of its own */
    uint64_t vdso_clock_offset; /* of clock_gettime in the vDSO, or 0; good once the collector is there */
    uint32_t chunk_limit;
    uint32_t clock_is_tsc; /* else CLOCK_MONOTONIC, in nanoseconds */
    uint32_t
        early_welcome; /* offset of a Welcome for the default settings, if the library made the recording */
    /* For the reports, also those that are recovered on another host. */
    uint64_t started; /* clock */
    char run[40], host[72];
} Preface;

typedef enum { CUDA_OFF, CUDA_API, CUDA_EVENTS, CUDA_CUPTI } CudaMode;
enum { GPU_FLUSH_MS = 100 }; /* how often CUPTI is asked for its records */
enum { TORCH_MODULES = 1, TORCH_METER = 2, TORCH_COMPILE = 4 };

/* A process's settings, as far as the library needs them. Lists are strings, ended by an empty one. */
typedef struct {
    uint32_t cuda, torch, is_quiet;
    int32_t collector;    /* its pid, to be named to Yama; 0 with MIP_SAMPLE=0 */
    uint32_t environment; /* offset of a list of NAME=value to set in the program */
    /* Offset of a list of PRESET LABEL MODULE [!]NAME, by tabs. A probe goes on: NUMBER OPTIONAL ACTION...
     * In a list that `mip ctl` has changed, the number that messages know it by comes before each. */
    uint32_t python_patterns;
    /* While mip-wait stands in for the collector: when that should start, on CLOCK_MONOTONIC. Else 0. */
    volatile uint64_t collector_due;
} Welcome;

/* The setup of a program that took the early Welcome, and so said no HELLO. */
enum { EARLY_SETUP = INT32_MAX };

enum { JUMP_SIZE = 5 };
typedef struct {
    uint64_t address; /* in the module, as its file numbers it */
    uint32_t entry;   /* in the plan's code */
    uint8_t length, original[15];
    uint8_t
        places[JUMP_SIZE - 1]; /* from `entry`: where an instruction at offset 1 to 4 has moved to; or 0 */
} Patch;

typedef enum {
    FIXUP_RELATIVE, /* 4 bytes: from the end of the field to `target` in the module */
    FIXUP_MODULE,   /* 8 bytes: the address of `target` in the module */
    FIXUP_CODE,     /* 8 bytes: the address of `target` in the plan's code */
} FixupKind;

typedef struct {
    uint32_t offset, kind;
    int64_t target;
} Fixup;

/* A plan's code begins with a pointer to each of the library's entry points, which the library fills in. */
typedef enum { ENTRY_CALL, ENTRY_GOMP_REGION, ENTRY_KMP_REGION, ENTRY_PROBE, ENTRY_POINTS } EntryPoint;

/* Followed by its patches in address order, its fixups and its code. */
typedef struct {
    uint32_t patch_count, fixup_count, code_size;
    uint32_t has_constructors;
} Plan;
