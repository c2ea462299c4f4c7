/* The collector inherits the program's seccomp filter. One like systemd's SystemCallFilter does not refuse a
 * system call, but kills the caller. */
#pragma once

#include <stdbool.h>

bool seccomp_is_on(void);

/* Finds out once, by having a child try the call with zeros for arguments. */
bool seccomp_kills_for(long system_call);
