/* Streams JSON that is valid whatever the values: bad UTF-8 becomes U+FFFD; NULL, NAN and infinities become
 * null. `key` names a member of the open object, and is NULL inside an array and at the top. */
#pragma once

#include <cJSON.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>

typedef struct JsonWriter JsonWriter;

JsonWriter *json_writer_new(FILE *out);
/* For the inside of a <script> element: the output holds no '<'. */
JsonWriter *json_writer_new_for_html(FILE *out);
void json_writer_free(JsonWriter *json);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JsonWriter, json_writer_free)

void json_begin_object(JsonWriter *json, const char *key);
void json_end_object(JsonWriter *json);
void json_begin_array(JsonWriter *json, const char *key);
void json_end_array(JsonWriter *json);

void json_put_text(JsonWriter *json, const char *key, const char *text);
void json_put_count(JsonWriter *json, const char *key, uint64_t count);
void json_put_number(JsonWriter *json, const char *key, double number); /* 15 significant digits */
void json_put_tree(JsonWriter *json, const char *key, const cJSON *tree);

/* Starts what comes next on a new line. */
void json_break_line(JsonWriter *json);
