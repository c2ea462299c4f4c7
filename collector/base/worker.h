/* Does jobs one after another on a thread of its own, which starts with the first job. Where the host allows
 * no further thread, the caller does each job itself. One thread submits. */
#pragma once

#include <glib.h>

typedef struct Worker Worker;

/* `work` gets each job, and `context`. */
Worker *worker_new(const char *name, GFunc work, void *context);
/* Finishes the jobs that wait. */
void worker_free(Worker *worker);

void worker_submit(Worker *worker, void *job);
/* The jobs that have not been begun. */
unsigned worker_backlog(Worker *worker);
