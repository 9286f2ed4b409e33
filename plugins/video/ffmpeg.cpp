#include "ffmpeg.hpp"

#include <array>
#include <redraft/sdk/host.hpp>

namespace video {
namespace {

thread_local std::string logged_error;

void note(void* /*source*/, int level, const char* format, va_list arguments) {
  if (level > AV_LOG_ERROR || !logged_error.empty()) {
    return;
  }
  std::array<char, 200> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  logged_error = line.data();
  std::erase_if(logged_error, [](char letter) { return letter < ' ' || letter > '~'; });
}

}  // namespace

void capture_log() {
  av_log_set_callback(note);
}

std::string take_logged_error() {
  return std::exchange(logged_error, {});
}

int check(int code, const std::string& what) {
  if (code >= 0) {
    return code;
  }
  std::array<char, AV_ERROR_MAX_STRING_SIZE> general{};
  av_strerror(code, general.data(), general.size());
  const std::string reason = take_logged_error();
  throw rd::bad_input(what + " (" + (reason.empty() ? general.data() : reason) + ")");
}

}  // namespace video
