/* Versions, statuses and the conventions that hold for every header here.
 *
 * Growth. A struct that starts with `struct_size` only ever gains fields at its end. Its writer
 * sets `struct_size = sizeof(the struct)`. Its reader ignores fields that it does not know, and
 * takes fields past `struct_size` as zero (see RD_HAS). Structs without it never change.
 *
 * Lifetime. Every pointer that is passed to a function is borrowed and read-only until that
 * function returns, unless its comment says otherwise.
 *
 * No exception, longjmp or call to exit crosses the boundary in either direction.
 */
#ifndef REDRAFT_BASE_H
#define REDRAFT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Host and plugin work together when their majors are equal. */
#define RD_ABI_MAJOR 1
#define RD_ABI_MINOR 1

/* Whether the writer of `*pointer`, a `type`, knew of `field`. */
#define RD_HAS(type, pointer, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof((pointer)->field))

/* UTF-8, with no terminator promised. `data` may be null when `size` is 0. */
typedef struct rd_text {
  const char* data;
  size_t size;
} rd_text;

/* Initialises an rd_text from a string literal. */
#define RD_TEXT(literal) {(literal), sizeof(literal) - 1}

/* A reader treats a status that it does not know as RD_FATAL. */
typedef int32_t rd_status;
enum {
  RD_OK = 0,
  RD_BAD_INPUT = 1,     /* This input can never work. */
  RD_UNREADABLE = 2,    /* A model's reply is not in the form asked for. */
  RD_CUT_OFF = 3,       /* A model's reply reached its length limit. */
  RD_REFUSED = 4,       /* A model or service declined this input. */
  RD_TIMED_OUT = 5,     /* The plugin gave up waiting. */
  RD_TRY_AGAIN = 6,     /* The same input, with the same seed, may work next time. */
  RD_OUT_OF_MEMORY = 7, /* A smaller batch may work. */
  RD_CANCELLED = 8,     /* The host asked to stop. */
  RD_FATAL = 9          /* No further item can work: the run ends. */
};

/* Where a function that returns a status other than RD_OK says why. */
typedef struct rd_error {
  size_t struct_size;
  void* context;

  /* Copies both texts. `option` names the option at fault, so that the host can point at its line
   * in the user's file; it is empty when there is none.
   * [any thread, until the function that received this struct returns] */
  void (*report)(const struct rd_error* error, rd_text message, rd_text option);
} rd_error;

#endif
