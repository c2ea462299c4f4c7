/* Which modules the default settings may have a use for. The others are no reason to start the collector, or
 * to wait for it. This may err towards yes. */
#pragma once

#include <link.h>
#include <stdbool.h>

bool module_is_of_interest(const struct dl_phdr_info *info);

/* Among those that are loaded. */
bool any_module_is_of_interest(void);
