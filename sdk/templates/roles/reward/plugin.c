/* Rewards reasoning that keeps to a number of lines.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>
#include <stdlib.h>

static rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  int64_t* limit = malloc(sizeof(int64_t));
  if (limit == NULL) {
    return rd_report(error, RD_OUT_OF_MEMORY, "out of memory");
  }
  *limit = rd_find(setup->options, "limit")->as.integer;
  *self = limit;
  return RD_OK;
}

static int64_t count_lines(rd_text text) {
  int64_t lines = 1;
  for (size_t i = 0; i < text.size; ++i) { /* An rd_text has no terminator. */
    lines += text.data[i] == '\n';
  }
  return lines;
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const int64_t limit = *(const int64_t*)self;
    const int64_t lines = count_lines(rd_find(item->input, "trace")->as.text);
    const double share = lines <= limit ? 1 : (double)limit / (double)lines;
    const rd_field score = {RD_TEXT("score"), rd_real_value(share)};
    rd_emit(call, item, &score, 1);
  }
  return RD_OK;
}

static const rd_component reward = {
    .struct_size = sizeof(rd_component),
    .name = "reward",
    .create = create,
    .destroy = free,
    .call = process};

RD_C_PLUGIN(&reward)
