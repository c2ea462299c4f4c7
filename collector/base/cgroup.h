/* The limits of the container or service that this process is in. */
#pragma once

#include <stdint.h>

/* In bytes; UINT64_MAX where there is none. */
uint64_t cgroup_memory_limit(void);
