/* Finding pieces of text in a module's symbols, of which there may be hundreds of thousands. */
#pragma once

#include "plan/module_file.h"

/* The first place where the piece is in those bytes; or NULL. */
const char *piece_find(const char *text, size_t length, const char *piece);

/* Tells which symbols of a table have none of some pieces, without reading their names: those lie in another
 * order than the symbols, so each would be a miss of the cache. */
typedef struct {
    const char *strings;
    uint8_t *may_have; /* for each few bytes of them; NULL if any may */
} Sieve;

Sieve sieve_make(const SymbolTable *table, const GPtrArray *pieces);
void sieve_clear(Sieve *sieve);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sieve, sieve_clear)

/* `name` is that of a symbol in its table. */
bool sieve_passes(const Sieve *sieve, const char *name);
