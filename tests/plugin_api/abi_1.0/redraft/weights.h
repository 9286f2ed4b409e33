/* Components whose answers depend on weights that their options do not fix: a hub id whose
 * revision moves, or weights that training changes.
 *
 * Every function: [any thread; one function at a time for each instance]
 */
#ifndef REDRAFT_WEIGHTS_H
#define REDRAFT_WEIGHTS_H

#include "value.h"

#define RD_WEIGHTS_ID "redraft.weights/1"

typedef struct rd_weights {
  size_t struct_size;

  /* Puts {digest: text}, which differs whenever the weights that would answer a call with these
   * RD_CALL_ flags differ, and is otherwise the same in every process. The host asks before each
   * call that it caches, so a repeated question must be cheap. */
  rd_status (*digest)(void* self, uint32_t flags, const rd_sink* sink, const rd_error* error);

  /* Writes the present weights into an empty folder, for other programs to load. `form` is
   * "adapter" for what was trained beside frozen weights, or "merged" for one whole model.
   * RD_BAD_INPUT says that the instance has no such form. May be null. */
  rd_status (*export_to)(void* self, rd_text form, rd_text folder, const rd_error* error);
} rd_weights;

#endif
