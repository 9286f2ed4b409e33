/* Repeats the last message, which shows what a prompted component sends.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const rd_list messages = rd_find(item->input, "messages")->as.list;
    if (messages.count == 0) {
      rd_fail(call, item, RD_BAD_INPUT, "there is no message");
      continue;
    }
    /* A message has a `role` and a `content`: a list of texts and images. */
    const rd_record last = messages.items[messages.count - 1].as.record;
    const rd_field reply[] = {
        {RD_TEXT("content"), *rd_find(last, "content")},
        {RD_TEXT("finish"), rd_string_value("stop")}}; /* Or "length", when cut off. */
    rd_emit(call, item, reply, 2);
  }
  return RD_OK;
}

static const rd_component chat = {
    .struct_size = sizeof(rd_component), .name = "chat", .call = process};

RD_C_PLUGIN(&chat)
