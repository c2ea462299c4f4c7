/* Any bytes as a TORCH_TRACE log, through the parser, the redactor, the model and every writer of text. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "compile/html.h"
#include "compile/jsonl.h"
#include "compile/redact.h"
#include "compile/summary.h"

typedef struct {
    CompileModel *model;
    CompilePage *page;
    Redactor *redactor;
    FILE *out;
} Pass;

static void take(const Record *record, void *data)
{
    Pass *pass = data;
    const Compile *compile = compile_model_add(pass->model, 0, record);
    compile_page_add(record, compile, pass->page);
    record_print_line(record, compile, pass->out);
}

static void take_both_ways(const Record *record, void *data)
{
    take(record, data);
    redactor_pass(((Pass *)data)->redactor, record, take, data);
}

/* Mutation cannot forge a checksum, so what follows the first tab is also given as each payload that mip
 * looks into. */
static void feed_as_payloads(Pass *pass, const char *bytes, size_t size)
{
    static const char *const names[] = {"dynamo_graph_break_reason",
                                        "recompile_reasons",
                                        "fx_graph_cache_hit",
                                        "graph_execution",
                                        "torch_version",
                                        "chromium_event",
                                        "inductor_collective_schedule",
                                        "inductor_runtime_and_tensor_meta"};
    const char *tab = memchr(bytes, '\t', size);
    g_autofree char *payload = tab ? g_strndup(tab + 1, size - (size_t)(tab + 1 - bytes)) : g_strdup("");
    g_autoptr(cJSON) envelope = cJSON_CreateObject();
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        Record record = {.kind = names[i],
                         .envelope = envelope,
                         .body = cJSON_AddObjectToObject(envelope, names[i]),
                         .payload = payload,
                         .payload_length = strlen(payload),
                         .time = ""};
        take_both_ways(&record, pass);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *out = fopen("/dev/null", "w");
    g_autoptr(CompileModel) model = compile_model_new();
    g_autoptr(CompilePage) page = compile_page_new(out);
    g_autoptr(Redactor) redactor = redactor_new();
    Pass pass = {model, page, redactor, out};
    compile_model_add_log(model, "log");
    g_autoptr(LogParser) parser =
        log_parser_new(ABSENT, &((CompileLog *)model->logs->pdata[0])->counts, take_both_ways, &pass);
    log_parser_feed(parser, (const char *)data, size / 2);
    log_parser_feed(parser, (const char *)data + size / 2, size - size / 2);
    log_parser_finish(parser, false);
    feed_as_payloads(&pass, (const char *)data, size);
    g_autoptr(cJSON) summary = compile_summary(model);
    compile_page_finish(page, model, summary);
    fclose(out);
    return 0;
}
