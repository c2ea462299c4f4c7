/* Starts the collector, unseen by the program: no SIGCHLD, no fork handlers, nothing for wait(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Gives the folder of its recording. With `can_wait`, mip-wait may stand in for it at first. On failure the
 * user has been told why. */
bool spawn_collector(char *folder, size_t size, bool can_wait);

/* Waits for the child that that made, which ends meanwhile. Before any of the program's code runs. */
void spawn_finish(void);
