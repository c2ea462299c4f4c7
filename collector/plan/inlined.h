/* Asks debug information which functions were also inlined somewhere, where no hook can see them. */
#pragma once

#include "plan/match.h"

/* Sets has_inlined_copies for the functions that the user named. It looks in each one's own compilation
 * unit, and reads at most 32 MiB, since the program is waiting. */
void inlined_mark(const ModuleFile *file, GPtrArray *functions);
