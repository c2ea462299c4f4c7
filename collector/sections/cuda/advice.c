#include "sections/cuda/cuda.h"

#include <math.h>
#include <string.h>

#include "sections/advice.h"

#define SHARE(view, ms) units_percent(100 * (ms) / (view)->run_ms).text

typedef struct {
    Report *report;
    const cJSON *cuda;
    double run_ms, gpu_ms; /* the second is NAN unless nearly all launches are in it */
    /* The device that computed for the largest share of the time. Streams and devices overlap, so no sum of
     * GPU times can be held against the run. */
    const char *device;
    double computing_ms, device_run_ms, use;
} View;

/* A row of `cuda.stages`, and where it is in the tree. */
typedef struct {
    const cJSON *row;
    const Stage *stage, *top;
} Culprit;

/* The stage with the most of a figure. */
static bool find_culprit(const View *view, const char *key, Culprit *culprit)
{
    *culprit = (Culprit){0};
    for (const cJSON *row = first_row(view->cuda, "stages"); row; row = row->next)
        if (number_in(row, key) > (culprit->row ? number_in(culprit->row, key) : 0))
            culprit->row = row;
    const char *path = text_in(culprit->row, "path");
    for (unsigned i = 0; path && !culprit->stage && i < view->report->stages->len; i++) {
        const Stage *stage = report_stage(view->report, i);
        culprit->top = stage->depth ? culprit->top : stage;
        culprit->stage = strcmp(stage->path, path) == 0 ? stage : NULL;
    }
    return culprit->stage && culprit->top;
}

static const char *name_of(const View *view, const Culprit *culprit)
{
    return stage_is_driver_call(culprit->stage) ? "The program"
                                                : report_stage_name(view->report, culprit->stage);
}

static double total_ms_of(const cJSON *row)
{
    return number_in(row, "total_ms");
}

static void gpu_bound(const View *view)
{
    enum { NAMED = 3 };
    if (!(view->use >= 0.7))
        return;
    /* Only CUPTI sees the kernels inside a graph. */
    bool sees_inside = g_strcmp0(text_in(view->cuda, "timing"), "cupti") == 0;
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (int graphs = 0; graphs <= !sees_inside; graphs++)
        for (const cJSON *row = first_row(view->cuda, graphs ? "graphs" : "kernels"); row; row = row->next)
            if (number_in(row, "total_ms") > 0 && text_in(row, "name"))
                g_ptr_array_add(rows, (void *)row);
    sort_rows(rows, total_ms_of);
    g_autoptr(GString) list = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(rows->len, NAMED); i++)
        g_string_append_printf(
            list, "%s%s (%s)", i ? ", " : "", text_in(rows->pdata[i], "name"),
            units_percent(100 * number_in(rows->pdata[i], "total_ms") / view->gpu_ms).text);
    if (rows->len)
        advise(view->report,
               "The run is GPU-bound: %s worked for %s of %s, mostly in %s. Faster host code will gain "
               "little: use a lower precision, faster kernels or a smaller model.",
               view->device, TIME(view->computing_ms), TIME(view->device_run_ms), list->str);
}

static void collectives(const View *view)
{
    const cJSON *worst = NULL;
    double share = 0.2;
    for (const cJSON *row = first_row(view->cuda, "devices"); row; row = row->next) {
        if (number_in(row, "collective_ms") >= share * number_in(row, "run_ms") && text_in(row, "name")) {
            worst = row;
            share = number_in(row, "collective_ms") / number_in(row, "run_ms");
        }
    }
    if (worst)
        advise(
            view->report,
            "%s ran nothing but collectives for %s (%s of the run), and those mostly wait for other ranks. "
            "Look at the rank with the least such time, or split the model over fewer GPUs.",
            text_in(worst, "name"), TIME(number_in(worst, "collective_ms")), units_percent(100 * share).text);
}

static void launch_bound(const View *view)
{
    double launches = number_in(view->cuda, "launches"), host_ms = number_in(view->cuda, "launch_ms");
    Culprit culprit;
    if (launches >= 100 && host_ms >= 0.1 * view->run_ms && view->use < 0.7 &&
        view->gpu_ms / launches < 0.02 && find_culprit(view, "launches", &culprit))
        advise(view->report,
               "The run is launch-bound: %s launches took %s in the driver, for about %s of GPU time each, "
               "and the GPU worked for %s of the run. %s made %s of them: capture them in a CUDA graph, or "
               "fuse them.",
               COUNT(launches), TIME(host_ms), TIME(view->gpu_ms / launches),
               units_percent(100 * view->use).text, name_of(view, &culprit),
               COUNT(number_in(culprit.row, "launches")));
}

static void sync_per_item(const View *view)
{
    Culprit culprit;
    if (!find_culprit(view, "syncs", &culprit))
        return;
    double syncs = number_in(culprit.row, "syncs"), ms = number_in(culprit.row, "sync_ms");
    double each = syncs / fmax((double)culprit.top->calls + (double)culprit.top->unfinished, 1);
    if (each >= 8 && ms >= 0.05 * view->run_ms)
        advise(
            view->report,
            "%s syncs %s times in each call of %s, and waits %s in all (%s of the run). A sync per item "
            "leaves the GPU idle in between: queue all the items, keep results on the device, and sync once.",
            name_of(view, &culprit), COUNT(each), culprit.top->label, TIME(ms), SHARE(view, ms));
}

/* Of a stage's calls with that word in their names. Waiting for earlier kernels, or then for a core, is no
 * fault of theirs. */
static double excused_ms(const View *view, const Stage *stage, const char *word)
{
    double ms = 0;
    FOR_EACH (const Stage, call, view->report->stages) {
        bool is_its = call == stage || call->parent == stage - report_stage(view->report, 0);
        if (is_its && stage_is_driver_call(call) && strstr(call->label, word))
            ms += call->passed_on_ms + causes_without_core(&call->causes);
    }
    return ms;
}

static void pageable_copies(const View *view)
{
    Culprit culprit;
    if (!find_culprit(view, "pageable_ms", &culprit))
        return;
    double ms = number_in(culprit.row, "pageable_ms"), bytes = number_in(culprit.row, "pageable_bytes");
    ms -= excused_ms(view, culprit.stage, "Memcpy");
    if (bytes >= 1 << 20 && ms >= 0.05 * view->run_ms)
        advise(view->report,
               "%s copies %s of pageable memory, which holds up its thread for %s (%s of the run). Copy "
               "through pinned memory (cudaHostAlloc, or pin_memory in PyTorch), asynchronously.",
               name_of(view, &culprit), units_bytes(bytes).text, TIME(ms), SHARE(view, ms));
}

static void steady_allocation(const View *view)
{
    Culprit culprit;
    if (!find_culprit(view, "steady_allocation_ms", &culprit))
        return;
    double count = number_in(culprit.row, "steady_allocations"),
           ms = number_in(culprit.row, "steady_allocation_ms");
    if (count >= 3 && ms >= 0.01 * view->run_ms)
        advise(view->report,
               "%s allocates in the steady state: %s times after the third call of %s, which with the frees "
               "took %s (%s of the run). Allocate once and reuse the memory, or use a pool.",
               name_of(view, &culprit), COUNT(count), culprit.top->label, TIME(ms), SHARE(view, ms));
}

static void lazy_loading(const View *view)
{
    FOR_EACH (const Stage, top, view->report->stages) {
        size_t length = strlen(top->path);
        double count = 0, ms = 0;
        for (const cJSON *row = top->depth || top->calls < 2 ? NULL : first_row(view->cuda, "stages"); row;
             row = row->next) {
            const char *path = text_in(row, "path");
            if (path && strncmp(path, top->path, length) == 0 && (!path[length] || path[length] == '/')) {
                count += number_in(row, "lazy_loads");
                ms += number_in(row, "lazy_load_ms");
            }
        }
        if (ms >= 1 && ms >= 0.2 * top->first_ms)
            advise(
                view->report,
                "Lazy loading of %s module%s or kernel%s took %s in the first call of %s, which lasted %s "
                "against a median of %s. Run one request before serving, or set CUDA_MODULE_LOADING=EAGER.",
                COUNT(count), plural(count), plural(count), TIME(ms), top->label, TIME(top->first_ms),
                TIME(top->median_ms));
    }
}

static void starved(const View *view)
{
    Culprit culprit;
    if (!(view->use < 0.9) || !find_culprit(view, "gpu_idle_ms", &culprit))
        return;
    double ms = number_in(culprit.row, "gpu_idle_ms"),
           launches = number_in(culprit.row, "launches") + number_in(culprit.row, "graph_launches");
    /* A stage that waits for requests answers for none of its time; and many short gaps are launch-bound. */
    if (ms < 0.1 * view->run_ms || stage_own_ms(culprit.stage) - culprit.stage->awaited_ms < ms / 2 ||
        ms < 0.1 * launches)
        return;
    double calls = fmax((double)culprit.top->calls + (double)culprit.top->unfinished, 1);
    advise(view->report,
           "The GPU is starved: it had no work while %s spent %s on the host (%s of the run), %s for each "
           "call of %s. Do that work for the next step while the GPU runs this one, or move it to the GPU.",
           name_of(view, &culprit), TIME(ms), SHARE(view, ms), TIME(ms / calls), culprit.top->label);
}

/* Without stages of the program's own, the driver's calls are not the whole run. */
static double run_ms(const Report *report)
{
    for (unsigned i = 0; i < report->stages->len; i++)
        if (!stage_is_driver_call(report_stage(report, i)))
            return report->total_ms;
    double wall_ms = 0;
    for (unsigned i = 0; i < report_process_count(report); i++)
        wall_ms += report_process(report, i)->wall_ms;
    return wall_ms;
}

static void find_busiest_device(View *view)
{
    const cJSON *first = first_row(view->cuda, "devices");
    view->device = "the GPU";
    view->use = NAN;
    for (const cJSON *row = isnan(view->gpu_ms) ? NULL : first; row; row = row->next) {
        double ms = number_in(row, "busy_ms") - number_in(row, "collective_ms"),
               of = number_in(row, "run_ms");
        if (of > 0 && !(ms / of <= view->use) && text_in(row, "name")) {
            view->device = first->next ? text_in(row, "name") : view->device;
            view->computing_ms = ms;
            view->device_run_ms = of;
            view->use = ms / of;
        }
    }
}

void advise_on_gpu(Report *report)
{
    static void (*const rules[])(const View *) = {gpu_bound,         collectives,   launch_bound,
                                                  starved,           sync_per_item, pageable_copies,
                                                  steady_allocation, lazy_loading};
    const cJSON *cuda = report_section(report, "cuda");
    double launches = number_in(cuda, "launches") + number_in(cuda, "graph_launches");
    View view = {report, cuda, run_ms(report),
                 .gpu_ms = number_in(cuda, "unmeasured") <= launches / 10 ? number_in(cuda, "gpu_ms") : NAN};
    find_busiest_device(&view);
    for (size_t i = 0; view.run_ms > 0 && i < G_N_ELEMENTS(rules); i++)
        rules[i](&view);
}
