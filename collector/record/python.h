/* What the Python adapters of a process tree have said: hook rows, notes and sections of the report.
 * Only the main thread uses it. */
#pragma once

#include "record/planner.h"
#include "record/process.h"

typedef struct Python Python;

/* The planner is told which patterns have matched, and why the rest have not. */
Python *python_new(Planner *planner);
void python_free(Python *python);

/* Takes the piece of a message that is in the process's block. */
void python_receive(Python *python, const Process *process);

/* Adds what this process has said, or the one that it was forked from. */
void python_fill_report(const Python *python, const Process *process, Snapshot *snapshot);
