/* Shorthands for plugins in C. They are inline, and no part of the contract. */
#ifndef REDRAFT_SDK_C_H
#define REDRAFT_SDK_C_H

#include <redraft/plugin.h>

/* A value points at what it is made from. The host copies it during `emit` or `put`. */

static inline rd_value rd_bool_value(bool boolean) {
  return (rd_value){.kind = RD_BOOL, .as.boolean = boolean};
}

static inline rd_value rd_integer_value(int64_t integer) {
  return (rd_value){.kind = RD_INTEGER, .as.integer = integer};
}

static inline rd_value rd_real_value(double real) {
  return (rd_value){.kind = RD_REAL, .as.real = real};
}

static inline rd_value rd_text_value(const char* data, size_t size) {
  return (rd_value){.kind = RD_TEXT, .as.text = {data, size}};
}

/* From a string with a terminator. */
static inline rd_value rd_string_value(const char* string) {
  return rd_text_value(string, strlen(string));
}

static inline rd_value rd_list_value(const rd_value* items, size_t count) {
  return (rd_value){.kind = RD_LIST, .as.list = {items, count}};
}

static inline rd_value rd_record_value(const rd_field* fields, size_t count) {
  return (rd_value){.kind = RD_RECORD, .as.record = {fields, count}};
}

static inline rd_value rd_image_value(const rd_image* image) {
  return (rd_value){.kind = RD_IMAGE, .as.image = image};
}

static inline bool rd_text_is(rd_text text, const char* string) {
  return text.size == strlen(string) &&
         (text.size == 0 || memcmp(text.data, string, text.size) == 0);
}

static inline void rd_emit(
    const rd_call* call, const rd_item* item, const rd_field* outputs, size_t count) {
  const rd_result result = {
      .struct_size = sizeof(rd_result), .status = RD_OK, .output = {outputs, count}};
  call->emit(call, item, &result);
}

/* Fails this item alone. */
static inline void rd_fail(
    const rd_call* call, const rd_item* item, rd_status status, const char* message) {
  const rd_result result = {
      .struct_size = sizeof(rd_result), .status = status, .message = {message, strlen(message)}};
  call->emit(call, item, &result);
}

/* For a function to return: `return rd_report(error, RD_OUT_OF_MEMORY, "no room");` */
static inline rd_status rd_report(const rd_error* error, rd_status status, const char* message) {
  error->report(error, (rd_text){message, strlen(message)}, (rd_text){NULL, 0});
  return status;
}

/* Defines redraft_plugin_entry from the addresses of rd_component structs. */
#define RD_C_PLUGIN(...)                                           \
  const rd_plugin* redraft_plugin_entry(void) {                    \
    static const rd_component* const components[] = {__VA_ARGS__}; \
    static const rd_plugin plugin = {                              \
        sizeof(rd_plugin),                                         \
        RD_ABI_MAJOR,                                              \
        RD_ABI_MINOR,                                              \
        components,                                                \
        sizeof(components) / sizeof(const rd_component*)};         \
    return &plugin;                                                \
  }

#endif
