#include "input_file.hpp"

#include <fmt/format.h>

#include <array>

namespace files {

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  if (!is_regular_file(path_) || bytes_.open(path_, std::ios::in | std::ios::binary) == nullptr) {
    throw rd::bad_option("path", "cannot read " + path_.string() + " as a file");
  }
  std::array<char, 4> buffer{};
  const std::string_view head(buffer.data(), bytes_.sgetn(buffer.data(), buffer.size()));
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF") ||
      head.find('\0') != std::string_view::npos) {
    throw error_at(0, "the file is UTF-16, UTF-32 or not text; save it as UTF-8");
  }
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  start_ = head.starts_with(mark) ? std::ssize(mark) : 0;
  seek(start_);
}

int InputFile::skip_blanks() {
  while (peek() == ' ' || peek() == '\t' || peek() == '\r' || peek() == '\n') {
    advance();
  }
  return peek();
}

void InputFile::seek(int64_t offset) {
  bytes_.pubseekpos(offset);
  offset_ = offset;
}

rd::Error InputFile::error_at(int64_t offset, const std::string& message) const {
  std::ifstream again(path_, std::ios::binary);
  again.seekg(start_);
  int64_t line = 1;
  int64_t column = 1;
  for (int64_t at = start_; at < offset; ++at) {
    const int byte = again.rdbuf()->sbumpc();
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (byte == '\n') {
      ++line;
      column = 1;
    } else if (!continues_character) {
      ++column;
    }
  }
  return rd::bad_input(fmt::format("{}:{}:{}: {}", path_.string(), line, column, message));
}

}  // namespace files
