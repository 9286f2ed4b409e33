// FFmpeg's objects, with owners, and its errors, as exceptions.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <string>

namespace video {

template <auto Free>
struct Freeing {
  template <class Object>
  void operator()(Object* object) const {
    Free(&object);
  }
};

using Container = std::unique_ptr<AVFormatContext, Freeing<avformat_close_input>>;
using Decoder = std::unique_ptr<AVCodecContext, Freeing<avcodec_free_context>>;
using Frame = std::unique_ptr<AVFrame, Freeing<av_frame_free>>;
using Packet = std::unique_ptr<AVPacket, Freeing<av_packet_free>>;
using Scaler = std::unique_ptr<SwsContext, Freeing<sws_free_context>>;

/// FFmpeg gives its reasons only to its log. From now on they go to `take_logged_error`.
void capture_log();

/// The first error that this thread has logged since the last call, or nothing.
std::string take_logged_error();

/// Throws for a negative `code`, with `what` and FFmpeg's reason.
int check(int code, const std::string& what);

}  // namespace video
