#include <redraft/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 16 };

static bool says(const rd_item* item, const char* word) {
  const rd_value* act = rd_find(item->input, "act");
  return act->kind == RD_TEXT && act->as.text.size == strlen(word) &&
         memcmp(act->as.text.data, word, strlen(word)) == 0;
}

static void act(const rd_item* item) {
  if (says(item, "crash")) {
    raise(SIGSEGV);
  } else if (says(item, "abort")) {
    abort();
  } else if (says(item, "exit")) {
    exit(0);
  } else if (says(item, "print")) {
    printf("by printf\n");
  }
}

static size_t answer_batch(const rd_call* call) {
  const rd_item* items[BATCH];
  size_t count = 0;
  while (count < BATCH && (items[count] = call->next(call)) != NULL) {
    ++count;
  }
  for (size_t i = 0; i < count; ++i) {
    act(items[i]);
  }
  for (size_t i = 0; i < count; ++i) {
    const int64_t number = rd_find(items[i]->input, "number")->as.integer;
    const rd_field score = {RD_TEXT("score"), {RD_INTEGER, {.integer = 2 * number}}};
    const rd_result result = {sizeof(rd_result), RD_OK, {&score, 1}, {NULL, 0}};
    call->emit(call, items[i], &result);
  }
  return count;
}

static rd_status call(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  (void)error;
  while (answer_batch(call) > 0) {
  }
  return RD_OK;
}

const rd_plugin* redraft_plugin_entry(void) {
  static const rd_component component = {sizeof(rd_component), "double", NULL, NULL, call, NULL};
  static const rd_component* const components[] = {&component};
  static const rd_plugin plugin = {sizeof(rd_plugin), RD_ABI_MAJOR, RD_ABI_MINOR, components, 1};
  return &plugin;
}
