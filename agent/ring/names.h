/* Names that the program supplies as it runs. Each is copied to the recording once; events carry its site. */
#pragma once

#include <stddef.h>

#include "mip_contract.h"

/* Lock-free. Text past NAME_MAX_LENGTH is cut. SITE_NONE when there is no room for a new name. */
uint32_t names_intern(NameKind kind, const char *text, size_t length);

/* The same, but always a new site. */
uint32_t names_add(NameKind kind, const char *text, size_t length);
