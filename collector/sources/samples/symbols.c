#include "sources/samples/symbols.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan/selection.h"
#include "plan/symbol_name.h"
#include "plan/unhookable.h"

enum { ADDRESS_LIMIT = 65536, LARGE_FILE = 4 << 20, LOOKUPS_PER_RELEASE = 8 };

/* Where a function begins, from the module's first segment; and where its symbol is. */
typedef struct {
    uint32_t offset;
    uint32_t table : 2, index : 30;
} Start;

static const struct {
    CodeKind kind;
    const char *files[20];
} module_kinds[] = {
    {CODE_MIP, {"libmip.so*"}},
    {CODE_PYTHON, {"python", "python3*", "libpython3*"}},
    {CODE_SYSTEM,
     {"libc.so*", "libc-2.*", "libm.so*", "libm-2.*", "libpthread*", "ld-*", "[vdso]", "libstdc++*",
      "libc++*", "libgcc_s*", "libgomp*", "libomp*", "libiomp*", "libcuda.so*", "libcudart*", "libjemalloc*",
      "libtcmalloc*", "libffi*"}},
};

/* Each of these names stands for thousands of instances, or for none that is a step of the program. */
static const char *const glue[] = {"std::*",
                                   "__gnu_cxx::*",
                                   "c10::impl::*",
                                   "c10::Dispatcher::*",
                                   "c10::function_ref::*",
                                   "pybind11::*",
                                   "core::*",
                                   "*{lambda*",
                                   "*operator*",
                                   "*::redispatch",
                                   "_start",
                                   NULL};

/* Inner loops, called so often that a hook would swamp them; and what runs at exit. */
static const char *const poor_stages[] = {
    "*vec_dot*",    "ggml_vec_*", "*quantize_row*", "ggml_*_to_fp*", "mkl_*", "?gemm_*",
    "Mlas*Kernel*", "*random*",   "*::~*",          "main",          NULL};

static bool matches_any(const char *const *globs, const char *text)
{
    while (*globs && !g_pattern_match_simple(*globs, text))
        globs++;
    return *globs != NULL;
}

/* Every process has the same one, so the collector's own will do. */
static ModuleFile *open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    bool is_copied = write(fd, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize) > 0;
    ModuleFile *file = is_copied ? module_file_open(path, NULL) : NULL;
    close(fd);
    return file;
}

static void routine_free(void *routine)
{
    g_free(((Routine *)routine)->name);
    g_free(routine);
}

Module *module_open(const char *path, const char *name)
{
    ModuleFile *file = strcmp(name, "[vdso]") == 0 ? open_vdso() : module_file_open(path, NULL);
    if (!file)
        return NULL;
    g_free(file->name);
    file->name = g_utf8_make_valid(name, -1);
    Module *module = g_new(Module, 1);
    *module = (Module){file,
                       CODE_PROGRAM,
                       NULL,
                       0,
                       g_hash_table_new(NULL, NULL),
                       g_hash_table_new(NULL, NULL),
                       g_hash_table_new_full(g_str_hash, g_str_equal, NULL, routine_free)};
    for (size_t i = 0; i < G_N_ELEMENTS(module_kinds); i++)
        if (matches_any(module_kinds[i].files, file->name))
            module->kind = module_kinds[i].kind;
    return module;
}

void module_close(Module *module)
{
    if (!module)
        return;
    g_hash_table_unref(module->by_address);
    g_hash_table_unref(module->by_start);
    g_hash_table_unref(module->by_name);
    g_clear_pointer(&module->symbols, g_array_unref);
    module_file_close(module->file);
    g_free(module);
}

/* Of aliases, the one that people call it by. */
static bool is_plainer(const char *a, const char *b)
{
    size_t a_marks = strspn(a, "_"), b_marks = strspn(b, "_");
    return a_marks != b_marks ? a_marks < b_marks : symbol_stem_length(a) < symbol_stem_length(b);
}

/* A large library's pages would otherwise count as the collector's memory for good. */
static void release_pages(const Module *module)
{
    Elf *files[] = {module->file->elf, module->file->debug};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        size_t size = 0;
        char *bytes = files[i] ? elf_rawfile(files[i], &size) : NULL;
        if (bytes && size > LARGE_FILE)
            madvise(bytes, size, MADV_DONTNEED);
    }
}

/* By radix: to compare libtorch_cpu's 600,000 would take a tenth of a second from a program that starts. */
static void sort_starts(GArray *starts)
{
    g_autofree Start *spare = g_new(Start, starts->len);
    Start *from = (Start *)starts->data, *to = spare;
    for (unsigned shift = 0; shift < 32; shift += 8) {
        unsigned places[257] = {0};
        for (unsigned i = 0; i < starts->len; i++)
            places[(from[i].offset >> shift & 255) + 1]++;
        for (unsigned digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (unsigned i = 0; i < starts->len; i++)
            to[places[from[i].offset >> shift & 255]++] = from[i];
        Start *sorted = to;
        to = from;
        from = sorted;
    }
}

static void index_symbols(Module *module)
{
    module->symbols = g_array_new(FALSE, FALSE, sizeof(Start));
    SymbolCursor cursor = {0};
    uint64_t lowest = module->file->lowest;
    for (Symbol symbol; module_file_next(module->file, &cursor, &symbol) && cursor.table < 4;) {
        Start start = {(uint32_t)(symbol.address - lowest), cursor.table & 3,
                       (cursor.index - 1) & 0x3fffffff};
        if (!symbol.is_ifunc && start.offset == symbol.address - lowest)
            g_array_append_val(module->symbols, start);
    }
    release_pages(module);
    sort_starts(module->symbols);
}

static bool find_symbol(Module *module, uint64_t address, Symbol *best)
{
    if (!module->symbols)
        index_symbols(module);
    const Start *starts = (const Start *)module->symbols->data;
    uint64_t offset = address - module->file->lowest;
    size_t low = 0;
    for (size_t high = module->symbols->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (starts[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    *best = (Symbol){0};
    for (size_t i = low; i > 0 && starts[i - 1].offset == starts[low - 1].offset; i--) {
        Symbol symbol = {0};
        module_file_next(module->file, &(SymbolCursor){starts[i - 1].table, starts[i - 1].index}, &symbol);
        bool covers = symbol.size ? address - symbol.address < symbol.size
                                  : module_file_start_before(module->file, address) == symbol.address;
        if (covers && (!best->name || is_plainer(symbol.name, best->name)))
            *best = symbol;
    }
    return best->name != NULL;
}

static bool can_be_stage(const Module *module, const Symbol *symbol, const char *name)
{
    if (symbol_is_piece(symbol->name) || unhookable_name(module->file, symbol->name) ||
        unhookable_module(module->file) || strpbrk(name, " ,=@*?!'") || matches_any(poor_stages, name))
        return false;
    g_autoptr(Selection) selection = selection_parse(name);
    for (unsigned i = 0; i < selection->patterns->len; i++)
        if (pattern_is_users(selection->patterns->pdata[i]))
            return pattern_matches_function(selection->patterns->pdata[i], symbol->name, name);
    return false;
}

static char *name_of(const Module *module, const Symbol *symbol, uint64_t start)
{
    if (module->kind == CODE_MIP)
        return g_strdup("(mip's hooks)");
    if (module_is_import(module, start))
        return g_strdup("(import stubs)");
    g_autofree char *name =
        symbol ? symbol_plain_name(symbol->name) : g_strdup_printf("%s+0x%lx", module->file->name, start);
    return g_utf8_make_valid(name, -1);
}

static Routine *find_routine(Module *module, uint64_t address)
{
    Symbol found;
    const Symbol *symbol = find_symbol(module, address, &found) ? &found : NULL;
    uint64_t start = symbol ? symbol->address : module_file_start_before(module->file, address);
    Routine *routine = g_hash_table_lookup(module->by_start, GSIZE_TO_POINTER(start << 1 | !symbol));
    if (routine)
        return routine;
    g_autofree char *name = name_of(module, symbol, start);
    if (!(routine = g_hash_table_lookup(module->by_name, name))) {
        routine = NEW(Routine, g_strdup(name), module->file->name, module->kind, NULL);
        if (module->kind == CODE_PROGRAM)
            routine->kind = module_is_import(module, start) || matches_any(glue, name) ? CODE_GLUE
                            : symbol                                                   ? CODE_PROGRAM
                                                                                       : CODE_UNNAMED;
        g_hash_table_insert(module->by_name, routine->name, routine);
    }
    if (symbol && routine->kind == CODE_PROGRAM && can_be_stage(module, symbol, name))
        routine->entry = routine->name;
    g_hash_table_insert(module->by_start, GSIZE_TO_POINTER(start << 1 | !symbol), routine);
    return routine;
}

const Routine *module_routine(Module *module, uint64_t address)
{
    Routine *routine = g_hash_table_lookup(module->by_address, GSIZE_TO_POINTER(address));
    if (!routine) {
        if (g_hash_table_size(module->by_address) > ADDRESS_LIMIT)
            g_hash_table_remove_all(module->by_address);
        routine = find_routine(module, address);
        if (++module->lookups % LOOKUPS_PER_RELEASE == 0)
            release_pages(module);
        g_hash_table_insert(module->by_address, GSIZE_TO_POINTER(address), routine);
    }
    return routine;
}

bool module_is_import(const Module *module, uint64_t address)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const Elf64_Shdr *section = module_file_section(module->file->elf, names[i]);
        if (section && address - section->sh_addr < section->sh_size)
            return true;
    }
    return false;
}
