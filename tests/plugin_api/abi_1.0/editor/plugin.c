/* Mirrors or flips a picture.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>

static rd_status create(const rd_setup* setup, void** self, const rd_error* error) {
  (void)error;
  *self = (void*)setup->host; /* All that this component needs to keep. */
  return RD_OK;
}

static void reflect(const rd_image* from, bool mirror, const rd_image* to) {
  for (size_t y = 0; y < to->height; ++y) {
    for (size_t x = 0; x < to->width; ++x) {
      const size_t column = mirror ? to->width - 1 - x : x;
      const size_t row = mirror ? y : to->height - 1 - y;
      const uint8_t* pixel = from->pixels + (row * to->width + column) * to->channels;
      memcpy(to->pixels + (y * to->width + x) * to->channels, pixel, to->channels);
    }
  }
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  const rd_host* host = self;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    const rd_text instruction = rd_find(item->input, "instruction")->as.text;
    const rd_list images = rd_find(item->input, "images")->as.list;
    const bool mirror = rd_text_is(instruction, "mirror");
    if (images.count == 0 || !(mirror || rd_text_is(instruction, "flip"))) {
      rd_fail(call, item, RD_BAD_INPUT, "give a picture, and say 'mirror' or 'flip'");
      continue;
    }

    /* Inputs are read-only, so draw on a new image. */
    const rd_image* from = images.items[0].as.image;
    rd_image to = {.struct_size = sizeof(rd_image)};
    const rd_status made =
        host->create_image(from->width, from->height, from->channels, &to, error);
    if (made != RD_OK) {
      return made;
    }
    reflect(from, mirror, &to);
    const rd_field image = {RD_TEXT("image"), rd_image_value(&to)};
    rd_emit(call, item, &image, 1);
    to.owner.release(to.owner.object); /* The host has taken a reference of its own. */
  }
  return RD_OK;
}

static const rd_component editor = {
    .struct_size = sizeof(rd_component), .name = "editor", .create = create, .call = process};

RD_C_PLUGIN(&editor)
