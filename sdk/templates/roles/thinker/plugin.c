/* Asks for detail when a request is short.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>
#include <stdlib.h>

static rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  int64_t* shortest = malloc(sizeof(int64_t));
  if (shortest == NULL) {
    return rd_report(error, RD_OUT_OF_MEMORY, "out of memory");
  }
  *shortest = rd_find(setup->options, "shortest")->as.integer;
  *self = shortest;
  return RD_OK;
}

static const rd_text addition = RD_TEXT(" Add fine detail.");

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const rd_text prompt = rd_find(item->input, "prompt")->as.text;
    const bool is_short = (int64_t)prompt.size < *(const int64_t*)self;

    char* instruction = malloc(prompt.size + addition.size);
    if (instruction == NULL) {
      return rd_report(error, RD_OUT_OF_MEMORY, "out of memory");
    }
    if (prompt.size > 0) { /* An empty text's data may be null. */
      memcpy(instruction, prompt.data, prompt.size);
    }
    memcpy(instruction + prompt.size, addition.data, addition.size);

    const char* trace = is_short ? "The request is short." : "The request is complete.";
    const size_t size = prompt.size + (is_short ? addition.size : 0);
    const rd_field outputs[] = {
        {RD_TEXT("trace"), rd_string_value(trace)},
        {RD_TEXT("instruction"), rd_text_value(instruction, size)}};
    rd_emit(call, item, outputs, 2);
    free(instruction);
  }
  return RD_OK;
}

static const rd_component thinker = {
    .struct_size = sizeof(rd_component),
    .name = "thinker",
    .create = create,
    .destroy = free,
    .call = process};

RD_C_PLUGIN(&thinker)
