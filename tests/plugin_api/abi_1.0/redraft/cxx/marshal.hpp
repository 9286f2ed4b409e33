// Values to and from their C form.
#pragma once

#include <exception>
#include <memory_resource>
#include <redraft/cxx/value.hpp>

namespace rd {

/// Builds C views of values. A view is valid while both this object and the value live.
class Lender {
 public:
  rd_record lend(const Record& record) {
    auto* fields = allocate<rd_field>(record.size());
    size_t count = 0;
    for (const auto& [name, value] : record) {
      fields[count++] = {to_c(name), lend(value)};
    }
    return {fields, count};
  }

  rd_value lend(const Value& value) {
    switch (value.kind()) {
      case RD_BOOL:
        return {RD_BOOL, {.boolean = value.boolean()}};
      case RD_INTEGER:
        return {RD_INTEGER, {.integer = value.integer()}};
      case RD_REAL:
        return {RD_REAL, {.real = value.number()}};
      case RD_TEXT:
        return {RD_TEXT, {.text = to_c(value.text())}};
      case RD_BYTES:
        return {RD_BYTES, {.bytes = {value.bytes().data(), value.bytes().size()}}};
      case RD_LIST:
        return {RD_LIST, {.list = lend_list(value.list())}};
      case RD_RECORD:
        return {RD_RECORD, {.record = lend(value.record())}};
      case RD_IMAGE:
        return {RD_IMAGE, {.image = &value.image().c()}};
      case RD_TENSOR:
        return {RD_TENSOR, {.tensor = &value.tensor().c()}};
      default:
        return {};
    }
  }

 private:
  rd_list lend_list(const List& list) {
    auto* items = allocate<rd_value>(list.size());
    for (size_t i = 0; i < list.size(); ++i) {
      items[i] = lend(list[i]);
    }
    return {items, list.size()};
  }

  template <class Element>
  Element* allocate(size_t count) {
    return std::pmr::polymorphic_allocator<Element>(&arena_).allocate(count);
  }

  std::pmr::monotonic_buffer_resource arena_;
};

/// A new reference to an image or tensor from the other side.
template <class Handle, class Struct>
Handle retain(const Struct* theirs) {
  const Struct ours = theirs != nullptr ? read_struct(theirs) : Struct{};
  if (ours.owner.retain == nullptr || ours.owner.release == nullptr) {
    throw Error(RD_FATAL, "an image or tensor has no owner; set its struct_size and its owner");
  }
  ours.owner.retain(ours.owner.object);
  return Handle(ours);
}

inline Value keep(const rd_value& value);

/// An owning copy of a borrowed record.
inline Record keep(rd_record record) {
  std::vector<Record::Field> fields;
  fields.reserve(record.count);
  for (const rd_field& field : std::span(record.fields, record.count)) {
    fields.emplace_back(view(field.name), keep(field.value));
  }
  return Record(std::move(fields));
}

inline Value keep(const rd_value& value) {
  switch (value.kind) {
    case RD_NULL:
      return {};
    case RD_BOOL:
      return value.as.boolean;
    case RD_INTEGER:
      return value.as.integer;
    case RD_REAL:
      return value.as.real;
    case RD_TEXT:
      return view(value.as.text);
    case RD_BYTES:
      return Bytes(value.as.bytes.data, value.as.bytes.data + value.as.bytes.size);
    case RD_LIST: {
      List list;
      list.reserve(value.as.list.count);
      for (const rd_value& item : std::span(value.as.list.items, value.as.list.count)) {
        list.push_back(keep(item));
      }
      return list;
    }
    case RD_RECORD:
      return keep(value.as.record);
    case RD_IMAGE:
      return retain<Image>(value.as.image);
    case RD_TENSOR:
      return retain<Tensor>(value.as.tensor);
    default:
      throw Error(RD_FATAL, "a value is of unknown kind " + std::to_string(value.kind));
  }
}

inline void put(const rd_sink* sink, const Record& record) {
  Lender lender;
  sink->put(sink, lender.lend(record));
}

/// Calls `function(const rd_sink*, const rd_error*)`, and returns the record that it puts.
template <class Function>
Record receive(Function function) {
  struct Received {
    Record record;
    std::exception_ptr thrown;
  };
  Received received;
  const auto take = [](const rd_sink* sink, rd_record record) noexcept {
    auto& into = *static_cast<Received*>(sink->context);
    try {
      into.record = keep(record);
    } catch (...) {
      into.thrown = std::current_exception();
    }
  };
  const rd_sink sink{sizeof(rd_sink), &received, take};
  checked([&](const rd_error* error) { return function(&sink, error); });
  if (received.thrown) {
    std::rethrow_exception(received.thrown);
  }
  return std::move(received.record);
}

}  // namespace rd
