#include "plan/pieces.h"

#include <emmintrin.h>

enum { MESH = 32, MOST_PIECES = 16 /* each takes a pass over the names */ };

/* memmem() takes longer to prepare than to search a symbol. This looks for the piece's first and last
 * characters in 16 places at once. */
const char *piece_find(const char *text, size_t length, const char *piece)
{
    enum { WIDTH = sizeof(__m128i) };
    size_t size = strlen(piece);
    if (!size || length < size + WIDTH)
        return memmem(text, length, piece, size);
    __m128i first = _mm_set1_epi8(piece[0]), last = _mm_set1_epi8(piece[size - 1]);
    for (size_t done = 0, places = length - size + 1; done < places; done += WIDTH) {
        const char *at = text + MIN(done, places - WIDTH);
        __m128i both = _mm_and_si128(_mm_cmpeq_epi8(first, _mm_loadu_si128((const __m128i *)at)),
                                     _mm_cmpeq_epi8(last, _mm_loadu_si128((const __m128i *)(at + size - 1))));
        for (unsigned hits = (unsigned)_mm_movemask_epi8(both); hits; hits &= hits - 1)
            if (memcmp(at + __builtin_ctz(hits), piece, size) == 0)
                return at + __builtin_ctz(hits);
    }
    return NULL;
}

/* A name may be the tail of another, so all of a string that has the piece is marked. */
static void mark(Sieve *sieve, size_t size, const char *piece)
{
    const char *strings = sieve->strings, *end = strings + size - 1;
    for (const char *from = strings, *at; (at = piece_find(from, (size_t)(end - from), piece));) {
        const char *start = memrchr(from, '\0', (size_t)(at - from)) ?: from;
        from = strchr(at, '\0');
        size_t first = (size_t)(start - strings) / MESH, last = (size_t)(from - strings) / MESH;
        memset(sieve->may_have + first, true, last - first + 1);
    }
}

Sieve sieve_make(const SymbolTable *table, const GPtrArray *pieces)
{
    Sieve sieve = {table->strings, NULL};
    if (pieces->len > MOST_PIECES ||
        g_ptr_array_find_with_equal_func((GPtrArray *)pieces, "", g_str_equal, NULL))
        return sieve;
    sieve.may_have = g_malloc0(table->strings_size / MESH + 1);
    FOR_EACH_POINTER (const char, piece, pieces)
        mark(&sieve, table->strings_size, piece);
    return sieve;
}

void sieve_clear(Sieve *sieve)
{
    g_clear_pointer(&sieve->may_have, g_free);
}

bool sieve_passes(const Sieve *sieve, const char *name)
{
    return !sieve->may_have || sieve->may_have[(name - sieve->strings) / MESH];
}
