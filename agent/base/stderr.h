/* The library's lines on stderr. They go only to the file that was stderr at the start, since a daemon
 * may have reopened descriptor 2 as its data; and they never block for long or raise a signal. */
#pragma once

void stderr_remember(void);

/* Many programs close stderr in an exit handler. This keeps a copy, for a process that is exiting. */
void stderr_keep(void);

void stderr_write(const char *text);

/* "mip: ...; the program runs unprofiled". Uses libc, so it is for the start only. */
void stderr_give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));
