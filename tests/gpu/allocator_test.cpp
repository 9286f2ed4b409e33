// LibTorch's tensors on the ledger of the device that REDRAFT_TEST_DEVICE names.
#include <future>

#include "gpu/visit.hpp"

using namespace redraft;
using namespace redraft::testing;

namespace {

constexpr size_t matrix_bytes = side * side * sizeof(float);

template <class Function>
rd_status status_of(Function function) {
  const rd_error ignored{sizeof(rd_error), nullptr, [](const rd_error*, rd_text, rd_text) {}};
  return rd::guard(&ignored, function);
}

}  // namespace

TEST_CASE("a model is charged for its tensors and their gradients, and for nothing afterwards") {
  const Visit visit("charged", true);
  {
    const at::Tensor weight = visit.matrix(2).requires_grad_();
    CHECK(visit.account.bytes.now() == matrix_bytes);
    weight.mm(weight).sum().backward();
    CHECK(visit.account.bytes.now() == 2 * matrix_bytes);
    CHECK(weight.grad()[3][5].item<float>() == 4 * side);
    CHECK(at::empty({0}, visit.device).numel() == 0);
  }
  CHECK(visit.account.bytes.now() == 0);
}

TEST_CASE("only a GPU refuses the CPU's tensors") {
  const Visit visit("mixed", true);
  const at::Tensor rows = at::zeros({1}, at::kLong);
  const rd_status expected = visit.device.is_cpu() ? RD_OK : RD_FATAL;
  CHECK(status_of([&] { visit.matrix(1).index_select(0, rows); }) == expected);
  CHECK(status_of([&] { visit.matrix(1).add(at::ones({side})); }) == expected);
}

TEST_CASE("a tensor past the budget is out of memory, in the backward pass too") {
  const Visit visit("refused", true);
  const at::Tensor weight = visit.matrix(1).requires_grad_();
  const at::Tensor loss = weight.mm(weight).sum();
  const size_t budget = visit.ledger.budget();
  visit.ledger.set_budget(visit.ledger.total().now() + matrix_bytes / 2);
  CHECK(status_of([&] { visit.matrix(0); }) == RD_OUT_OF_MEMORY);
  CHECK(status_of([&] { loss.backward(); }) == RD_OUT_OF_MEMORY);
  visit.ledger.set_budget(budget);
  CHECK(visit.matrix(1).sum().item<float>() == side * side);
}

TEST_CASE("blocks of ever other sizes fit a budget that holds one of them") {
  const Visit visit("cached", true);
  const size_t budget = visit.ledger.budget();
  visit.ledger.set_budget(visit.ledger.total().now() + (size_t{256} << 20));
  for (int64_t mebibytes = 130; mebibytes <= 250; mebibytes += 20) {
    CHECK_NOTHROW(at::empty({mebibytes << 20}, at::device(visit.device).dtype(at::kByte)));
  }
  visit.ledger.set_budget(budget);
}

TEST_CASE("a model comes back from pinned memory while another computes") {
  constexpr int rounds = 20;
  const std::shared_ptr<void> block(allocate_pinned(matrix_bytes), deallocate_pinned);
  const at::Tensor parked = at::from_blob(block.get(), {side, side});
  const Visit computing("thinker", true);
  for (int round = 1; round <= rounds; ++round) {
    parked.fill_(round);
    auto restoring = std::async(std::launch::async, [&] {
      const Visit moving("judge", false);
      return moving.matrix(0).copy_(parked, /*non_blocking=*/true);
    });
    at::Tensor ones = computing.matrix(1);
    for (int i = 0; i < 4; ++i) {
      ones = ones.mm(ones).div_(side);
    }
    // The restored block is freed here, with the product that reads it still queued.
    const at::Tensor product = restoring.get().mm(ones);
    const at::Tensor successor = computing.matrix(-1);
    CHECK(product.eq(round * side).all().item<bool>());
  }
  CHECK(computing.ledger.account("judge").bytes.now() == 0);
}
