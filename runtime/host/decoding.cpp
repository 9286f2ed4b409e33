#include "host/decoding.hpp"

#include "base/console.hpp"
#include "base/parallel.hpp"
#include "memory/host_image.hpp"

namespace redraft {

namespace {

/// Returns the failure, if there is one.
Result decode_input(Request& request) {
  try {
    console::throw_if_cancelled();
    request.input = with_all_pixels(request.input);
    return {};
  } catch (const rd::Error& error) {
    return {error.status(), {}, error.what()};
  }
}

}  // namespace

bool lacks_pixels(const Request& request) {
  const auto has_undecoded = [](const Value& port) { return has_leaf(port, is_undecoded); };
  return std::ranges::any_of(request.input, has_undecoded, &Record::Field::second);
}

Subset<Request> decode_pictures(
    std::span<const Request> requests, int threads, std::vector<Result>& results) {
  std::vector<Request> decoded(requests.begin(), requests.end());
  // Neighbours often share a picture, so each thread takes a range.
  const size_t ranges = std::max<size_t>(std::min<size_t>(threads, requests.size()), 1);
  parallel_for(ranges, ranges, [&](size_t range) {
    for (size_t i = range * decoded.size() / ranges; i < (range + 1) * decoded.size() / ranges;
         ++i) {
      results[i] = decode_input(decoded[i]);
    }
  });

  // A batch that lost some of its items to a full budget would depend on timing.
  const auto fatal = std::ranges::find_if(results, ends_the_run, &Result::status);
  if (fatal != results.end()) {
    std::ranges::fill(results, Result(*fatal));
    return {};
  }
  Subset<Request> readable;
  for (size_t i = 0; i < decoded.size(); ++i) {
    if (results[i].ok()) {
      readable.add(i, std::move(decoded[i]));
    }
  }
  return readable;
}

std::vector<Result> call_with_pixels(
    std::span<const Request> requests,
    int threads,
    const std::function<std::vector<Result>(std::span<const Request>)>& call) {
  if (std::ranges::none_of(requests, lacks_pixels)) {
    return call(requests);
  }
  std::vector<Result> results(requests.size());
  const Subset<Request> readable = decode_pictures(requests, threads, results);
  if (!readable.empty()) {
    readable.scatter(call(readable.work), store_in(results));
  }
  return results;
}

}  // namespace redraft
