// Named tensors, and the safetensors files that hold them.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/util/safe_numerics.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <redraft/sdk/torch/mapping.hpp>
#include <sstream>

namespace rd::torch {

using Tensors = std::map<std::string, at::Tensor>;
using VisitTensor = std::function<void(const std::string& name, const at::Tensor& stored)>;

namespace detail {

inline at::ScalarType scalar_type(const std::string& name) {
  static const std::map<std::string, at::ScalarType> types{
      {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble}};
  if (!types.contains(name)) {
    throw bad_input("it holds a tensor of type " + name + "; expected F32, F16, BF16 or F64");
  }
  return types.at(name);
}

/// `data` is where the tensors start in the file, and `size` how many bytes follow.
inline at::Tensor map_tensor(
    const MappableFile& file,
    const nlohmann::json& entry,
    uint64_t data,
    uint64_t size,
    bool header_only) {
  const at::ScalarType type = scalar_type(entry.at("dtype"));
  const std::vector<int64_t> shape = entry.at("shape");
  const uint64_t begin = entry.at("data_offsets").at(0);
  const uint64_t end = entry.at("data_offsets").at(1);
  if (begin > end || end > size) {
    throw bad_input("it is cut off");
  }
  uint64_t bytes = c10::elementSize(type);
  for (const int64_t extent : shape) {
    if (extent < 0 || c10::mul_overflows(bytes, static_cast<uint64_t>(extent), &bytes)) {
      throw bad_input("a tensor's shape is impossible");
    }
  }
  if (bytes != end - begin) {
    throw bad_input("a tensor's shape does not match its size");
  }
  if (header_only) {
    return at::empty(shape, at::device(at::kMeta).dtype(type));
  }
  at::Tensor stored = file.map(data + begin, bytes, /*charged=*/false);
  if ((data + begin) % c10::elementSize(type) != 0) {
    stored = stored.clone();
  }
  return stored.view(type).view(shape);
}

inline void visit_tensors(
    const std::filesystem::path& path, bool header_only, const VisitTensor& visit) {
  std::ifstream file(path, std::ios::binary);
  uint64_t header_size = 0;
  if (!file.read(reinterpret_cast<char*>(&header_size), sizeof(header_size))) {
    throw bad_input("it is missing or empty");
  }
  const uint64_t rest = std::filesystem::file_size(path) - sizeof(header_size);
  constexpr uint64_t largest_header = 100'000'000;  // The format's own limit.
  if (header_size > std::min(rest, largest_header)) {
    throw bad_input("it is cut off, or is of another format such as a Git LFS pointer");
  }
  std::string text(header_size, ' ');
  file.read(text.data(), static_cast<std::streamsize>(header_size));
  // As a stream, like files: the parser is compiled again for each kind of input.
  const nlohmann::json::object_t header = nlohmann::json::parse(std::istringstream(text));

  const MappableFile mappable(path, O_RDONLY);
  for (const auto& [name, entry] : header) {
    throw_if_cancelled();
    if (name != "__metadata__") {
      const uint64_t data = sizeof(header_size) + header_size;
      visit(name, map_tensor(mappable, entry, data, rest - header_size, header_only));
    }
  }
}

}  // namespace detail

/// Shows `visit` each tensor as it is stored, in a mapping of the file. It must copy what it keeps,
/// as the user may write to the file later. With `header_only` the tensors are on the meta device.
/// A damaged file is RD_BAD_INPUT.
inline void visit_safetensors(
    const std::filesystem::path& path, bool header_only, const VisitTensor& visit) {
  const std::string context = "cannot read " + path.string() + " as safetensors: ";
  try {
    detail::visit_tensors(path, header_only, visit);
  } catch (const Error& error) {
    throw Error(error.status(), context + error.what());
  } catch (const nlohmann::json::exception& error) {
    throw bad_input(context + "its header is damaged (" + error.what() + ")");
  }
}

/// Every tensor in the file, in the type and on the device of `options`. The meta device gives
/// their shapes from the header alone.
inline Tensors read_safetensors(
    const std::filesystem::path& path, at::TensorOptions options = at::kFloat) {
  Tensors tensors;
  const auto keep = [&](const std::string& name, const at::Tensor& stored) {
    tensors[name] = at::empty(stored.sizes(), options);
    if (!stored.is_meta()) {
      tensors[name].copy_(stored);
    }
  };
  visit_safetensors(path, options.device().is_meta(), keep);
  return tensors;
}

/// Stores the tensors as `type`, which is fp32 or bf16. With `change`, it stores what that makes of
/// each one, in the same shape, and holds only one result at a time.
inline void write_safetensors(
    const std::filesystem::path& path,
    const Tensors& tensors,
    at::ScalarType type = at::kFloat,
    const std::function<at::Tensor(const std::string& name, const at::Tensor&)>& change = {}) {
  nlohmann::json header{{"__metadata__", {{"format", "pt"}}}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const size_t bytes = tensor.numel() * c10::elementSize(type);
    header[name] = {
        {"dtype", type == at::kFloat ? "F32" : "BF16"},
        {"shape", tensor.sizes().vec()},
        {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Readers that map the file need the alignment.
  const uint64_t header_size = text.size();

  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&header_size), sizeof(header_size)) << text;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor packed =
        (change ? change(name, tensor) : tensor).detach().to(at::kCPU, type).contiguous();
    file.write(
        static_cast<const char*>(packed.const_data_ptr()),
        static_cast<std::streamsize>(packed.nbytes()));
  }
  file.close();
  if (!file) {
    throw Error(RD_FATAL, "cannot write " + path.string() + "; is the disk full?");
  }
}

/// Throws RD_BAD_INPUT unless `found` has exactly the names and shapes of `expected`.
inline void require_same_layout(const Tensors& found, const Tensors& expected) {
  for (const auto& [name, tensor] : expected) {
    if (!found.contains(name)) {
      throw bad_input("the tensor " + name + " is missing");
    }
    const at::IntArrayRef shape = found.at(name).sizes();
    if (shape != tensor.sizes()) {
      throw bad_input(c10::str("the tensor ", name, " is ", shape, "; expected ", tensor.sizes()));
    }
  }
  for (const auto& [name, tensor] : found) {
    if (!expected.contains(name)) {
      throw bad_input("the tensor " + name + " matches no part of the model");
    }
  }
}

}  // namespace rd::torch
