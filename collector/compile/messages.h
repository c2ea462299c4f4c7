/* The facts inside Dynamo's messages, which are written for people. */
#pragma once

#include "compile/record.h"

/* Owns its texts. All but `reason` may be NULL, and `line` ABSENT. */
typedef struct {
    char *file, *source, *reason, *explanation, *hint, *url;
    int line;
} BreakMessage;

/* Takes a dynamo_graph_break_reason artifact, or a restart's reason. */
BreakMessage break_message_parse(const char *text);
void break_message_clear(BreakMessage *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BreakMessage, break_message_clear)

/* Owns its texts. All but `guard` may be NULL. */
typedef struct {
    char *against; /* the earlier compile that had the guard: [4/0] */
    char *guard;
    char *origin; /* the code that gave rise to it */
} GuardMessage;

/* Takes one recompile reason: `4/0: x == 1  # code  # file:line in function`. */
GuardMessage guard_message_parse(const char *text);
void guard_message_clear(GuardMessage *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GuardMessage, guard_message_clear)

/* The reasons in a recompile_reasons artifact, which holds a JSON list of them or a bare one. */
GPtrArray *recompile_reasons_parse(const char *payload);

bool failure_is_recompile_limit(const char *type, const char *reason);
