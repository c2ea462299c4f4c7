/* What a stage does, as guessed from the words of its label. */
#pragma once

typedef enum { KIND_UNKNOWN, KIND_PREPARING, KIND_MODEL, KIND_FINISHING, KIND_COLLECTIVE } StageKind;

StageKind stage_kind(const char *label);
