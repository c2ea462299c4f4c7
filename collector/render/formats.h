/* The writers behind render/output.h, one a file. Each is a FileWriter whose data is a View. */
#pragma once

#include "base/replace.h"
#include "render/view.h"

bool write_text(FILE *out, const void *data, GError **error);
bool write_json(FILE *out, const void *data, GError **error);
