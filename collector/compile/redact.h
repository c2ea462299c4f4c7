/* Takes the model's source out of records before anything else sees them, so that no output can leak it.
 *
 * A redacted record is built anew from a list of what is known to be harmless: PyTorch's own names for
 * things, ids, counts and times. Other text is dropped, or stands as a numbered alias ("function 3") where
 * telling two apart matters. Aliases count up, and so reveal nothing. */
#pragma once

#include "compile/record.h"

typedef struct Redactor Redactor;

Redactor *redactor_new(void);
void redactor_free(Redactor *redactor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Redactor, redactor_free)

/* Lends the sink the redacted record. */
void redactor_pass(Redactor *redactor, const Record *record, RecordSink sink, void *data);
