/* Prompts that ask for ever more circles.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <inttypes.h>
#include <redraft/sdk/c.h>
#include <stdio.h>
#include <stdlib.h>

static rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  int64_t* count = malloc(sizeof(int64_t));
  if (count == NULL) {
    return rd_report(error, RD_OUT_OF_MEMORY, "out of memory");
  }
  *count = rd_find(setup->options, "count")->as.integer;
  *self = count;
  return RD_OK;
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const int64_t index = rd_find(item->input, "index")->as.integer;
    if (index < 0 || index >= *(const int64_t*)self) {
      rd_fail(call, item, RD_BAD_INPUT, "there is no such item");
      continue;
    }
    char prompt[64];
    snprintf(prompt, sizeof(prompt), "Draw %" PRId64 " circles.", index + 2);
    const rd_field fields[] = {
        {RD_TEXT("prompt"), rd_string_value(prompt)},
        {RD_TEXT("circles"), rd_integer_value(index + 2)}};
    rd_emit(call, item, fields, 2);
  }
  return RD_OK;
}

static rd_status describe(void* self, const rd_sink* sink, const rd_error* error) {
  (void)error;
  const rd_field count = {RD_TEXT("count"), rd_integer_value(*(const int64_t*)self)};
  sink->put(sink, (rd_record){&count, 1});
  return RD_OK;
}

static const void* get_table(void* self, const char* id) {
  (void)self;
  static const rd_source table = {sizeof(rd_source), describe};
  return strcmp(id, RD_SOURCE_ID) == 0 ? &table : NULL;
}

static const rd_component source = {
    .struct_size = sizeof(rd_component),
    .name = "source",
    .create = create,
    .destroy = free,
    .get_table = get_table,
    .call = process};

RD_C_PLUGIN(&source)
