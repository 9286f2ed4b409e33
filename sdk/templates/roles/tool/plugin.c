/* Measures a picture.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const rd_image* image = rd_find(item->input, "image")->as.image;
    const rd_field outputs[] = {
        {RD_TEXT("width"), rd_integer_value(image->width)},
        {RD_TEXT("height"), rd_integer_value(image->height)}};
    rd_emit(call, item, outputs, 2);
  }
  return RD_OK;
}

static const rd_component tool = {
    .struct_size = sizeof(rd_component), .name = "tool", .call = process};

RD_C_PLUGIN(&tool)
