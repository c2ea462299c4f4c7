/* Turns the bytes of a TORCH_TRACE log, fed in pieces of any size, into records. It holds one record at a
 * time, and counts what it cannot use. */
#pragma once

#include "compile/record.h"

enum { RECORD_SIZE_LIMIT = 256 << 20, ENVELOPE_SIZE_LIMIT = 16 << 20 };

typedef enum {
    DAMAGE_STRAY_LINE,
    DAMAGE_BAD_JSON,
    DAMAGE_BAD_CHECKSUM,
    DAMAGE_TOO_LONG,
    DAMAGE_CUT_OFF,
    DAMAGE_INTERLEAVED,
    DAMAGE_CRLF,
    DAMAGE_KINDS,
} DamageKind;

typedef struct {
    guint64 records; /* sound ones */
    guint64 damage[DAMAGE_KINDS];
    guint64 first_line[DAMAGE_KINDS];
} LogCounts;

typedef struct LogParser LogParser;

/* Counts into `counts`, which must outlive the parser. `rank` is what the file's name says, or ABSENT. */
LogParser *log_parser_new(int rank, LogCounts *counts, RecordSink sink, void *data);
void log_parser_free(LogParser *parser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogParser, log_parser_free)

void log_parser_feed(LogParser *parser, const char *bytes, size_t length);
/* For a log that is still being written: passes on the last record now, if its checksum says it is whole. */
void log_parser_settle(LogParser *parser);
/* `cut_off` says that more was to come, whatever the last bytes look like. */
void log_parser_finish(LogParser *parser, bool cut_off);

/* The pid in the prefix that `bytes` begin with, or 0. */
gint64 log_prefix_pid(const char *bytes, size_t length);
