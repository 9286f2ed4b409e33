/* Passes a picture unless it is blank.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>

/* It is when every pixel equals the one before it. */
static bool is_blank(const rd_image* image) {
  const size_t size = (size_t)image->width * image->height * image->channels;
  return memcmp(image->pixels, image->pixels + image->channels, size - image->channels) == 0;
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const bool blank = is_blank(rd_find(item->input, "output")->as.image);
    const rd_field outputs[] = {
        {RD_TEXT("verdict"), rd_bool_value(!blank)},
        {RD_TEXT("confidence"), rd_real_value(blank ? 0 : 1)}, /* That the picture is right. */
        {RD_TEXT("edit"), rd_string_value(blank ? "Draw what was asked for." : "")}};
    rd_emit(call, item, outputs, 3);
  }
  return RD_OK;
}

static const rd_component verifier = {
    .struct_size = sizeof(rd_component), .name = "verifier", .call = process};

RD_C_PLUGIN(&verifier)
