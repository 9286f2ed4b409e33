/* A reward plugin that uses nothing but the ABI. Build it with CMake or, from this folder:
 *
 *   cc -std=c11 -shared -fPIC -I ../../plugin_api brevity.c -o libbrevity.so
 *
 * The runtime checks options and inputs against plugin.toml, so they are present and well typed.
 */
#include <redraft/plugin.h>
#include <stdlib.h>

typedef struct brevity {
  int64_t limit;
} brevity;

static rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  brevity* made = malloc(sizeof(brevity));
  if (made == NULL) {
    error->report(error, (rd_text)RD_TEXT("out of memory"), (rd_text)RD_TEXT(""));
    return RD_OUT_OF_MEMORY;
  }
  made->limit = rd_find(setup->options, "limit")->as.integer;
  *self = made;
  return RD_OK;
}

static int64_t count_characters(rd_text text) {
  int64_t count = 0;
  for (size_t i = 0; i < text.size; ++i) {
    count += (text.data[i] & 0xC0) != 0x80; /* UTF-8 marks the bytes that continue a character. */
  }
  return count;
}

static rd_status score_items(void* self, const rd_call* call, const rd_error* error) {
  (void)error;
  const int64_t limit = ((const brevity*)self)->limit;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const int64_t length = count_characters(rd_find(item->input, "instruction")->as.text);
    const double score = length <= limit ? 1.0 : (double)limit / (double)length;

    /* The runtime copies the result, so it can live on the stack. */
    const rd_field field = {RD_TEXT("score"), {.kind = RD_REAL, .as.real = score}};
    const rd_result result = {
        .struct_size = sizeof(rd_result), .status = RD_OK, .output = {&field, 1}};
    call->emit(call, item, &result);
  }
  return RD_OK;
}

static const rd_component reward = {
    .struct_size = sizeof(rd_component),
    .name = "reward",
    .create = create,
    .destroy = free,
    .call = score_items};

const rd_plugin* redraft_plugin_entry(void) {
  static const rd_component* const components[] = {&reward};
  static const rd_plugin plugin = {sizeof(rd_plugin), RD_ABI_MAJOR, RD_ABI_MINOR, components, 1};
  return &plugin;
}
