/* Scores a picture's brightness and contrast, from 0 to 1.
 * Inputs and options are checked against plugin.toml, so they are present and well typed. */
#include <redraft/sdk/c.h>

static void measure(const rd_image* image, double* brightness, double* contrast) {
  const size_t count = (size_t)image->width * image->height;
  double sum = 0;
  int darkest = 255;
  int lightest = 0;
  for (size_t i = 0; i < count; ++i) {
    for (size_t colour = 0; colour < 3; ++colour) { /* A fourth channel is alpha. */
      const int level = image->pixels[i * image->channels + colour];
      sum += level;
      darkest = level < darkest ? level : darkest;
      lightest = level > lightest ? level : lightest;
    }
  }
  *brightness = sum / (3 * 255.0 * (double)count);
  *contrast = (lightest - darkest) / 255.0;
}

static rd_status process(void* self, const rd_call* call, const rd_error* error) {
  (void)self;
  (void)error;
  for (const rd_item* item = call->next(call); item != NULL; item = call->next(call)) {
    double brightness = 0;
    double contrast = 0;
    measure(rd_find(item->input, "output")->as.image, &brightness, &contrast);
    const rd_field dimensions[] = {
        {RD_TEXT("brightness"), rd_real_value(brightness)},
        {RD_TEXT("contrast"), rd_real_value(contrast)}};
    const rd_field scores = {RD_TEXT("scores"), rd_record_value(dimensions, 2)};
    rd_emit(call, item, &scores, 1);
  }
  return RD_OK;
}

static const rd_component judge = {
    .struct_size = sizeof(rd_component), .name = "judge", .call = process};

RD_C_PLUGIN(&judge)
