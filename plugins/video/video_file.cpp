#include "video_file.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <redraft/sdk/host.hpp>

namespace video {
namespace {

/// None of these is a playlist.
constexpr const char* formats = "mov,matroska,avi,gif,apng,mpegts,mpeg,flv,ogg,asf";
constexpr const char* damaged = "the video is damaged or cut off";

FILE* open_path(const std::filesystem::path& path) {
  if (!path.is_absolute()) {
    throw rd::bad_input(
        "expected the absolute path of a local file; list the table's column in 'paths'");
  }
  std::error_code error;
  if (!is_regular_file(path, error)) {
    throw rd::bad_input("cannot open the video (" + (error ? error.message() : "not a file") + ")");
  }
  FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) {
    throw rd::bad_input("cannot open the video; check its permissions");
  }
  return file;
}

/// The stream's next packet, or false at the end of the file.
bool read_packet(AVFormatContext& container, const AVStream& stream, AVPacket& packet) {
  do {
    rd::throw_if_cancelled();
    av_packet_unref(&packet);
    const int code = av_read_frame(&container, &packet);
    if (code == AVERROR_EOF) {
      return false;
    }
    check(code, damaged);
  } while (packet.stream_index != stream.index);
  check((packet.flags & AV_PKT_FLAG_CORRUPT) != 0 ? AVERROR_INVALIDDATA : 0, damaged);
  return true;
}

}  // namespace

void check_size(double width, double height, Limits limits) {
  if (width * height > static_cast<double>(limits.pixels)) {
    throw rd::bad_input(
        fmt::format(
            "a frame of {} x {} is over {} pixels; raise the option 'max_pixels'",
            width,
            height,
            limits.pixels));
  }
}

VideoFile::VideoFile(const rd::Value& video, Limits limits, int threads)
    : limits_(limits), threads_(threads) {
  if (video.kind() == RD_TEXT) {
    file_.reset(open_path(video.text()));
    return;
  }
  if (video.kind() != RD_BYTES) {
    throw rd::bad_input("expected a path or a file's bytes, got " + rd::kind_name(video.kind()));
  }
  const rd::Bytes& bytes = video.bytes();
  file_.reset(fdopen(memfd_create("video", MFD_CLOEXEC), "w+b"));
  if (!file_ || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    throw rd::Error(RD_OUT_OF_MEMORY, "there is no room for a copy of the video");
  }
}

VideoFile::Opened VideoFile::open() const {
  take_logged_error();
  lseek(fileno(file_.get()), 0, SEEK_SET);
  AVDictionary* options = nullptr;
  av_dict_set_int(&options, "fd", fileno(file_.get()), 0);
  av_dict_set(&options, "protocol_whitelist", "fd", 0);
  av_dict_set(&options, "format_whitelist", formats, 0);
  AVFormatContext* opened = nullptr;
  const int code = avformat_open_input(&opened, "fd:", nullptr, &options);
  av_dict_free(&options);
  check(code, "it is damaged, or not a video file such as MP4, WebM or GIF");
  Container container(opened);

  // Finding the streams decodes a few frames, so the sizes that the header states come first.
  for (const AVStream* stream : std::span(container->streams, container->nb_streams)) {
    check_size(stream->codecpar->width, stream->codecpar->height, limits_);
  }
  check(avformat_find_stream_info(container.get(), nullptr), damaged);
  const int index = av_find_best_stream(container.get(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  if (index < 0 || (container->streams[index]->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0) {
    throw rd::bad_input("the file holds no video");
  }
  AVStream* stream = container->streams[index];
  check_size(stream->codecpar->width, stream->codecpar->height, limits_);
  return {std::move(container), stream};
}

int64_t VideoFile::count_packets() const {
  const auto [container, stream] = open();
  const Packet packet(av_packet_alloc());
  int64_t count = 0;
  while (read_packet(*container, *stream, *packet)) {
    count += (packet->flags & AV_PKT_FLAG_DISCARD) == 0 ? 1 : 0;
    check_count(count);
  }
  // Some containers report a file that is cut off only to the log.
  const std::string logged_error = take_logged_error();
  if (logged_error.find("ended prematurely") != std::string::npos ||
      logged_error.find("partial file") != std::string::npos) {
    throw rd::bad_input(fmt::format("{} ({})", damaged, logged_error));
  }
  return count;
}

Decoder VideoFile::open_decoder(const AVStream& stream) const {
  const AVCodecID id = stream.codecpar->codec_id;
  const AVCodec* codec = avcodec_find_decoder(id);
  if (codec == nullptr) {
    throw rd::bad_input(fmt::format("FFmpeg cannot decode its codec, {}", avcodec_get_name(id)));
  }
  Decoder decoder(avcodec_alloc_context3(codec));
  check(avcodec_parameters_to_context(decoder.get(), stream.codecpar), damaged);
  decoder->pkt_timebase = stream.time_base;
  decoder->thread_count = threads_;
  // Decoders count their padding too, so check_size applies the exact limit.
  decoder->max_pixels = 2 * limits_.pixels + (1 << 16);
  check(avcodec_open2(decoder.get(), codec, nullptr), "cannot decode the video");
  return decoder;
}

int64_t VideoFile::decode(const Use& use) const {
  const auto [container, stream] = open();
  const Decoder decoder = open_decoder(*stream);
  const Packet packet(av_packet_alloc());
  const Frame frame(av_frame_alloc());
  int64_t count = 0;
  while (true) {
    const int code = avcodec_receive_frame(decoder.get(), frame.get());
    if (code == AVERROR_EOF) {
      return count;
    }
    if (code == AVERROR(EAGAIN)) {
      const bool more = read_packet(*container, *stream, *packet);
      if (!more || packet->size > 0) {  // An empty packet would end the stream.
        check(avcodec_send_packet(decoder.get(), more ? packet.get() : nullptr), damaged);
      }
      continue;
    }
    check(code, damaged);
    const bool is_flawed =
        frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0;
    check(is_flawed ? AVERROR_INVALIDDATA : 0, damaged);
    check_count(count + 1);
    frame->sample_aspect_ratio = av_guess_sample_aspect_ratio(container.get(), stream, frame.get());
    use(*stream, *frame, count++);
  }
}

void VideoFile::check_count(int64_t count) const {
  if (count > limits_.frames) {
    throw rd::bad_input(
        fmt::format("it has over {} frames; raise the option 'max_frames'", limits_.frames));
  }
}

}  // namespace video
