#include "plan/match.h"

#include <string.h>

#include "plan/code.h"
#include "plan/pieces.h"
#include "plan/symbol_name.h"
#include "plan/unhookable.h"

/* Demangling all of a large library takes seconds, and even searching each symbol for each pattern is too
 * slow. So patterns are grouped behind a piece of text that they share, which is searched for once. */
typedef struct {
    const char *piece; /* empty for patterns that have none */
    GArray *members;   /* Member */
} Gate;

typedef struct {
    const Pattern *pattern;
    const char *own_piece; /* the one that it shares least, and so the likeliest to be missing */
    char *own_word;        /* the same, after its length */
} Member;

typedef struct {
    const ModuleFile *file;
    const Selection *selection;
    GArray *gates;
    GHashTable *by_address; /* Function */
    GHashTable *excluded_addresses;
    GHashTable *split_functions; /* the stems of functions that have a .part */
} Search;

static void function_free(void *data)
{
    Function *function = data;
    g_free(function->symbol);
    g_free(function->name);
    g_free(function->alias);
    g_free(function->shared_label);
    g_clear_pointer(&function->names, g_hash_table_unref);
    g_ptr_array_unref(function->patterns);
    g_free(function);
}

bool match_applies(const Pattern *pattern, const char *file_name, const char *loaded_as)
{
    return !pattern->is_python &&
           (pattern_matches_module(pattern, file_name) ||
            (strcmp(file_name, loaded_as) != 0 && pattern_matches_module(pattern, loaded_as)));
}

static size_t uses_of(GHashTable *uses, const char *piece)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(uses, piece));
}

static const char *most_shared_piece(const Pattern *pattern, GHashTable *uses)
{
    const char *best = "";
    size_t best_score = 0;
    for (char **piece = pattern->pieces; *piece; piece++) {
        size_t score = uses_of(uses, *piece) * MIN(strlen(*piece), 4) * 64 + strlen(*piece);
        if (score > best_score) {
            best = *piece;
            best_score = score;
        }
    }
    return best;
}

static const char *least_shared_piece(const Pattern *pattern, GHashTable *uses)
{
    const char *best = "";
    for (char **piece = pattern->pieces; *piece; piece++)
        if (!*best || uses_of(uses, *piece) < uses_of(uses, best))
            best = *piece;
    return best;
}

static void clear_member(void *member)
{
    g_free(((Member *)member)->own_word);
}

static void clear_gate(void *gate)
{
    g_array_unref(((Gate *)gate)->members);
}

static GArray *make_gates(const ModuleFile *file, const char *loaded_as, const Selection *selection)
{
    GArray *gates = array_owning(sizeof(Gate), clear_gate);
    g_autoptr(GPtrArray) active = g_ptr_array_new();
    g_autoptr(GHashTable) uses = g_hash_table_new(g_str_hash, g_str_equal);
    bool includes = false, applies = false;
    const Pattern *before = NULL;
    FOR_EACH_POINTER (const Pattern, pattern, selection->patterns) {
        /* A preset's entries mostly name the same module. */
        if (!before || before->is_python != pattern->is_python ||
            g_strcmp0(before->module, pattern->module) != 0)
            applies = match_applies(pattern, file->name, loaded_as);
        before = pattern;
        /* A program may have its OpenMP runtime linked in. */
        if (!applies && !(pattern->entry != ENTRY_CALL && module_file_is_program(file)))
            continue;
        includes |= !pattern->excludes;
        g_ptr_array_add(active, (void *)pattern);
        for (char **piece = pattern->pieces; *piece; piece++)
            g_hash_table_insert(uses, *piece, GSIZE_TO_POINTER(uses_of(uses, *piece) + 1));
    }
    g_autoptr(GHashTable) members_by_piece = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; includes && i < active->len; i++) {
        const char *own = least_shared_piece(active->pdata[i], uses);
        Member member = {active->pdata[i], own, g_strdup_printf("%zu%s", strlen(own), own)};
        Gate gate = {most_shared_piece(member.pattern, uses), NULL};
        gate.members = g_hash_table_lookup(members_by_piece, gate.piece);
        if (!gate.members) {
            gate.members = array_owning(sizeof(Member), clear_member);
            g_hash_table_insert(members_by_piece, (void *)gate.piece, gate.members);
            g_array_append_val(gates, gate);
        }
        g_array_append_val(gate.members, member);
    }
    return gates;
}

static bool has_all_pieces(const Pattern *pattern, const char *symbol, size_t length)
{
    for (char **piece = pattern->pieces; *piece; piece++)
        if (!piece_find(symbol, length, *piece))
            return false;
    return true;
}

/* C++ writes the length before each word of a name, so relu is told from relu6 without demangling. */
static bool lacks_word(const Member *member, const char *symbol)
{
    const Pattern *pattern = member->pattern;
    if (pattern->is_glob || !*member->own_piece || symbol_is_mangled(pattern->name) ||
        !g_str_has_prefix(symbol, "_ZN") || strchr(symbol, '$'))
        return false;
    return !strstr(symbol, member->own_word);
}

static bool comes_before(const Selection *selection, const Pattern *a, const Pattern *b)
{
    const Pattern *const *pattern = (const Pattern *const *)selection->patterns->pdata;
    while (*pattern != a && *pattern != b)
        pattern++;
    return *pattern != b;
}

static size_t underscores(const char *name)
{
    return strspn(name, "_");
}

static void note_name(const Search *search, Function *function, const char *name, const Pattern *pattern)
{
    if (!function->names) {
        function->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(function->names, g_strdup(function->name), (void *)function_pattern(function));
    }
    const Pattern *known = g_hash_table_lookup(function->names, name);
    if (!known || comes_before(search->selection, pattern, known))
        g_hash_table_insert(function->names, g_strdup(name), (void *)pattern);
}

/* __libc_malloc is no news beside malloc. */
static bool is_spelling_of(const char *other, const char *name)
{
    return strcmp(other, name) == 0 || (underscores(other) && strstr(other, name));
}

/* Calls of functions folded into one cannot be told apart, so their stage bears all their labels. */
static char *join_labels(const Function *function)
{
    enum { SHOWN = 3 };
    g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(labels, (void *)function_label(function));
    GHashTableIter all = walk_of(function->names);
    const Pattern *pattern;
    for (char *name; g_hash_table_iter_next(&all, (void **)&name, (void **)&pattern);)
        if (pattern_is_users(pattern) && !is_spelling_of(name, function->name))
            g_hash_table_add(labels, pattern->label ?: name);
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(labels), (GCompareFunc)strcmp);
    GString *joined = g_string_new(sorted->data);
    unsigned count = g_hash_table_size(labels), shown = count > SHOWN ? SHOWN - 1 : count;
    for (unsigned i = 1; i < shown; i++)
        g_string_append_printf(joined, " or %s", (const char *)g_list_nth_data(sorted, i));
    if (shown < count)
        g_string_append_printf(joined, " or %u others", count - shown);
    return g_string_free(joined, FALSE);
}

static void add_match(Search *search, const Symbol *symbol, const char *name, const Pattern *pattern)
{
    Function *function = g_hash_table_lookup(search->by_address, &symbol->address);
    if (!function) {
        function = NEW(Function, .address = symbol->address, .next_symbol = UINT64_MAX,
                       .patterns = g_ptr_array_new());
        g_hash_table_insert(search->by_address, &function->address, function);
    }
    const Pattern *first = function->patterns->len ? function_pattern(function) : NULL;
    if (first && (function->names || strcmp(name, function->name) != 0))
        note_name(search, function, name, pattern);
    bool leads = !first || (first == pattern ? underscores(name) < underscores(function->name)
                                             : comes_before(search->selection, pattern, first));
    if (leads) {
        g_ptr_array_remove(function->patterns, (void *)pattern);
        g_free(function->symbol);
        g_free(function->name);
        function->symbol = g_strdup(symbol->name);
        function->name = g_strdup(name);
        function->is_ifunc = symbol->is_ifunc;
    }
    if (!g_ptr_array_find(function->patterns, pattern, NULL))
        g_ptr_array_insert(function->patterns, leads ? 0 : -1, (void *)pattern);
    function->size = MAX(function->size, symbol->size);
}

static void try_symbol(Search *search, const Symbol *symbol)
{
    g_autofree char *name = NULL;
    size_t length = strlen(symbol->name);
    FOR_EACH (const Gate, gate, search->gates) {
        if (!piece_find(symbol->name, length, gate->piece))
            continue;
        FOR_EACH (const Member, member, gate->members) {
            const Pattern *pattern = member->pattern;
            if (!piece_find(symbol->name, length, member->own_piece) ||
                !has_all_pieces(pattern, symbol->name, length) || lacks_word(member, symbol->name))
                continue;
            if (symbol_is_piece(symbol->name)) {
                if (strstr(symbol->name, ".part."))
                    g_hash_table_add(search->split_functions,
                                     g_strndup(symbol->name, symbol_stem_length(symbol->name)));
                return;
            }
            name = name ? name : symbol_plain_name(symbol->name);
            if (!pattern_matches_function(pattern, symbol->name, name))
                continue;
            if (pattern->excludes)
                g_hash_table_add(search->excluded_addresses, GSIZE_TO_POINTER(symbol->address));
            else
                add_match(search, symbol, name, pattern);
        }
    }
}

/* An ifunc's own code only picks, at load time, one of several functions: those are what gets called. */
static void match_implementations(Search *search, Function *ifunc)
{
    g_autoptr(GHashTable) addresses = code_find_addresses(search->file, ifunc->address, ifunc->size);
    SymbolCursor cursor = {0};
    ifunc->refusal = "it is an ifunc, and the functions that it picks from have no symbols";
    for (Symbol symbol; g_hash_table_size(addresses) && module_file_next(search->file, &cursor, &symbol);) {
        if (symbol.is_ifunc || symbol.address == ifunc->address ||
            !g_hash_table_contains(addresses, GSIZE_TO_POINTER(symbol.address)))
            continue;
        ifunc->refusal = NULL;
        for (unsigned i = 0; i < ifunc->patterns->len; i++)
            add_match(search, &symbol, ifunc->name, ifunc->patterns->pdata[i]);
    }
}

DEFINE_POINTER_ORDER(by_address, Function, COMPARE(a->address, b->address))

static GPtrArray *collect(Search *search, GHashTable *excluded)
{
    g_autoptr(GList) matched = g_hash_table_get_values(search->by_address);
    for (GList *item = matched; item; item = item->next)
        if (((Function *)item->data)->is_ifunc)
            match_implementations(search, item->data);

    GPtrArray *functions = g_ptr_array_new_with_free_func(function_free);
    FOR_EACH_VALUE (Function, function, search->by_address) {
        bool is_excluded =
            function_pattern(function)->entry == ENTRY_CALL &&
            g_hash_table_contains(search->excluded_addresses, GSIZE_TO_POINTER(function->address));
        for (unsigned i = 0; excluded && is_excluded && i < function->patterns->len; i++)
            g_hash_table_add(excluded, function->patterns->pdata[i]);
        if (is_excluded || (function->is_ifunc && !function->refusal)) {
            function_free(function);
            continue;
        }
        g_autofree char *stem = g_strndup(function->symbol, symbol_stem_length(function->symbol));
        function->has_inlined_copies = g_hash_table_contains(search->split_functions, stem);
        function->shared_label = function->names ? join_labels(function) : NULL;
        g_ptr_array_add(functions, function);
    }
    g_ptr_array_sort(functions, by_address);
    return functions;
}

static void note_alias(Function *function, const Symbol *symbol)
{
    if (function->alias || strcmp(symbol->name, function->symbol) == 0)
        return;
    g_autofree char *name = symbol_plain_name(symbol->name);
    if (!is_spelling_of(name, function->name))
        function->alias = g_steal_pointer(&name);
}

unsigned functions_first_from(const GPtrArray *functions, uint64_t address)
{
    unsigned low = 0, high = functions->len;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (((const Function *)functions->pdata[middle])->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* What the symbols that did not match say about those that did: other names, and close neighbours. */
static void look_around(const ModuleFile *file, GPtrArray *functions)
{
    Function **sorted = (Function **)functions->pdata;
    /* Few symbols are near a match, and a sieve spares the rest the search. */
    enum { SIEVE = 1 << 15 };
    bool is_near[SIEVE] = {0};
    FOR_EACH_POINTER (const Function, function, functions) {
        is_near[function->address / NEAR_BYTES % SIEVE] = true;
        is_near[(function->address / NEAR_BYTES + 1) % SIEVE] = true;
    }
    SymbolCursor cursor = {0};
    for (Symbol symbol; functions->len && module_file_next(file, &cursor, &symbol);) {
        if (!is_near[symbol.address / NEAR_BYTES % SIEVE])
            continue;
        unsigned low = functions_first_from(functions, symbol.address);
        if (low > 0)
            sorted[low - 1]->next_symbol = MIN(sorted[low - 1]->next_symbol, symbol.address);
        if (low == functions->len || sorted[low]->address != symbol.address)
            continue;
        if (!sorted[low]->refusal)
            sorted[low]->refusal = unhookable_name(file, symbol.name);
        note_alias(sorted[low], &symbol);
    }
}

/* Whether only presets' plain names apply, and the exports had them all. That spares a program that asked
 * for nothing the search of all local symbols, which for libtorch_cpu are 77 MB. */
static bool presets_are_satisfied(const Search *search)
{
    g_autoptr(GHashTable) matched = g_hash_table_new(NULL, NULL);
    FOR_EACH_VALUE (Function, function, search->by_address)
        g_hash_table_add(matched, (void *)function_pattern(function));
    FOR_EACH (const Gate, gate, search->gates) {
        FOR_EACH (const Member, member, gate->members) {
            const Pattern *pattern = member->pattern;
            if (!pattern->preset || pattern->is_glob || !g_hash_table_contains(matched, pattern))
                return false;
        }
    }
    return true;
}

static void search_table(Search *search, unsigned table)
{
    g_autoptr(GPtrArray) pieces = g_ptr_array_new();
    FOR_EACH (const Gate, gate, search->gates)
        g_ptr_array_add(pieces, (void *)gate->piece);
    g_auto(Sieve) sieve = sieve_make(&g_array_index(search->file->tables, SymbolTable, table), pieces);
    SymbolCursor cursor = {table, 0};
    for (Symbol symbol; module_file_next(search->file, &cursor, &symbol) && cursor.table == table;)
        if (sieve_passes(&sieve, symbol.name))
            try_symbol(search, &symbol);
}

GPtrArray *match_functions(const ModuleFile *file, const char *loaded_as, const Selection *selection,
                           GHashTable *excluded)
{
    g_autoptr(GArray) gates = make_gates(file, loaded_as, selection);
    g_autoptr(GHashTable) found = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) excluded_addresses = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) split_functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Search search = {file, selection, gates, found, excluded_addresses, split_functions};
    for (unsigned table = 0; gates->len && table < file->tables->len; table++) {
        if (table == 1 && presets_are_satisfied(&search))
            break;
        search_table(&search, table);
    }
    GPtrArray *functions = collect(&search, excluded);
    look_around(file, functions);
    return functions;
}
