/* Components that are a prompt and a parser. The host runs the chat model between the two.
 *
 * A request is a chat model's input: {messages: [{role: text, content: [text or image, ...]}]},
 * with the roles "system", "user" and "assistant".
 * A reply is its output: {content: [text or image, ...], finish: "stop" or "length",
 * usage: {input_tokens: integer, output_tokens: integer}}.
 *
 * All three functions are pure: an item's result depends on its input and the options alone.
 */
#ifndef REDRAFT_PROMPTED_H
#define REDRAFT_PROMPTED_H

#include "call.h"

#define RD_PROMPTED_ID "redraft.prompted/1"

typedef struct rd_prompted {
  size_t struct_size;

  /* The input ports -> {requests: [request, ...]}, at least one. */
  rd_call_function ask;

  /* {input: record, replies: [reply, ...]} -> the output ports, or RD_UNREADABLE. There is one
   * reply for each request, in order, and none was cut off. */
  rd_call_function read;

  /* {input: record, target: record of output ports} -> {replies: [{content}, ...]} that `read`
   * would turn into the target. May be null; then the component cannot be trained by SFT. */
  rd_call_function write;
} rd_prompted;

#endif
