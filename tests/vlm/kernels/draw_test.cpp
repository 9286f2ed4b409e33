#include "sampling/draw.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>

#include <redraft/cxx/error.hpp>

#include "targets.hpp"

namespace {

vlm::Sampling sampling_with(double top_p) {
  return vlm::Sampling(
      {{"temperature", 1.0},
       {"top_p", top_p},
       {"max_tokens", 1},
       {"fixed_length", false},
       {"details", false}});
}

std::vector<vlm::Drawn> draw_at(
    const at::Tensor& logits, const std::vector<double>& uniforms, double top_p) {
  std::vector<vlm::DrawRequest> requests(uniforms.size());
  for (size_t i = 0; i < uniforms.size(); ++i) {
    requests[i].uniform = uniforms[i];
  }
  const vlm::Sampling sampling = sampling_with(top_p);
  vlm::TokenDrawer drawer(sampling, requests);
  for (const at::Tensor& part : logits.expand({std::ssize(uniforms), -1}).split(7)) {
    drawer.draw(part);
  }
  return drawer.fetch();
}

}  // namespace

TEST_CASE(
    "The token drawn is where the running sum passes the uniform number, and is never masked") {
  CHECK_PROPERTY([](uint64_t seed) {
    const int64_t size = *rc::gen::element(1, 7, 512, 521, 600, 1536);
    const at::Tensor drawn = at::randn({size}, at::detail::createCPUGenerator(seed));
    const at::Tensor logits = drawn.masked_fill(drawn.lt(drawn.median()), -INFINITY);
    const at::Tensor shares = logits.to(at::kDouble).softmax(0);
    std::vector<double> uniforms;
    std::vector<vlm::Token> expected;
    double before = 0;
    for (vlm::Token token = 0; token < size; ++token) {
      const double share = shares.const_data_ptr<double>()[token];
      if (share > 0 && (expected.size() < 10 || before > 0.98)) {
        uniforms.push_back(before + share / 2);
        expected.push_back(token);
      }
      before += share;
    }
    uniforms.insert(uniforms.end(), {0, std::nextafter(1.0, 0.0)});
    expected.insert(expected.end(), {expected.front(), shares.nonzero().max().item<int64_t>()});
    const std::vector<vlm::Drawn> found = draw_at(logits, uniforms, 1);
    for (size_t i = 0; i < expected.size(); ++i) {
      RC_ASSERT(found[i].token == expected[i]);
      RC_ASSERT(std::abs(found[i].logp - shares[expected[i]].log().item<double>()) < 1e-5);
    }
  });
}

TEST_CASE("A nucleus is the likeliest tokens that reach top_p, and never empty") {
  const at::Tensor logits = at::tensor({0.1F, 0.5F, 0.0F, 0.25F, 0.15F}).log();
  const auto tokens = [&](double top_p) {
    std::vector<vlm::Token> all;
    for (const vlm::Drawn& drawn : draw_at(logits, {0, 0.6, 0.7, 0.999}, top_p)) {
      all.push_back(drawn.token);
    }
    return all;
  };
  CHECK(tokens(0) == std::vector<vlm::Token>{1, 1, 1, 1});
  CHECK(tokens(0.7) == std::vector<vlm::Token>{1, 1, 3, 3});  // Two thirds of 0.75 are token 1's.
  CHECK(tokens(0.95) == std::vector<vlm::Token>{1, 3, 3, 0});
}

TEST_CASE("Logits that are not finite end the run") {
  const at::Tensor logits =
      at::randn({1024}).index_fill_(0, at::tensor(int64_t{700}), GENERATE(NAN, INFINITY));
  CHECK_THROWS_AS(draw_at(logits, {0.5}, GENERATE(1.0, 0.9)), rd::Error);
}
