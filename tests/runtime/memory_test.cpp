#include <thread>

#include "memory/ledger.hpp"
#include "support/property.hpp"

using namespace redraft;

TEST_CASE("the ledger never passes its budget, and returns to zero") {
  CHECK_PROPERTY([](const std::vector<uint16_t>& sizes) {
    constexpr size_t budget = 100'000;
    Ledger ledger(budget);
    std::vector<void*> blocks;
    size_t held = 0;
    for (const size_t size : sizes) {
      void* block = blocks.emplace_back(ledger.allocate(size));
      RC_ASSERT((block != nullptr) == (held + size <= budget));
      RC_ASSERT(reinterpret_cast<uintptr_t>(block) % 64 == 0U);
      held += block != nullptr ? size : 0;
    }
    RC_ASSERT(ledger.total().peak() == held);
    for (void* block : blocks) {
      ledger.deallocate(block);
    }
    RC_ASSERT(ledger.total().now() == 0U);
  });
}

TEST_CASE("a worker thread's blocks go to the model that holds the device") {
  Ledger ledger(1000);
  Account& model = ledger.account("model");
  Account& tool = ledger.account("tool");
  std::vector<void*> blocks(3);
  {
    const Ledger::Turn turn(ledger, model, true);
    std::thread([&] { blocks[0] = ledger.allocate(100); }).join();
    std::thread([&] {
      const Ledger::Turn own(ledger, tool, false);
      blocks[1] = ledger.allocate(20);
    }).join();
  }
  blocks[2] = ledger.allocate(3);
  CHECK(model.bytes.now() == 100);
  CHECK(tool.bytes.now() == 20);
  CHECK(ledger.values().bytes.now() == 3);

  const Ledger::Turn other(ledger, tool, true);
  for (void* block : blocks) {
    ledger.deallocate(block);
  }
  CHECK(model.bytes.now() == 0);
}
