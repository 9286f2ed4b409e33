#include <unistd.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "gpu/fake_gpu.hpp"
#include "memory/devices.hpp"
#include "memory/free_memory.hpp"
#include "memory/gpu_backend.hpp"
#include "memory/host_backend.hpp"
#include "plugins/host_table.hpp"
#include "support/component.hpp"
#include "support/property.hpp"

using namespace redraft;

namespace {

constexpr size_t mebibyte = 1 << 20;

struct Card {
  Card(size_t capacity, size_t budget) : gpu(capacity), ledger(budget, backend) {}

  testing::FakeGpu gpu;
  GpuBackend backend{gpu};
  Ledger ledger;
};

size_t resident_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGE_SIZE);
}

}  // namespace

TEST_CASE("a GPU's pool stays within the budget, and frees no block that a stream still uses") {
  CHECK_PROPERTY([](const std::vector<std::array<uint8_t, 3>>& moves) {
    constexpr size_t budget = 600 * mebibyte;
    Card card(700 * mebibyte, budget);
    Ledger& ledger = card.ledger;
    const Stream foreign = card.gpu.create_stream();
    std::vector<std::pair<void*, size_t>> blocks;
    std::vector<void*> charges;
    size_t held = 0;
    for (const auto [kind, amount, who] : moves) {
      const Ledger::Turn turn(ledger, ledger.account("model"), who % 2 == 0);
      const size_t size = (amount + 1) * mebibyte;
      if (kind % 8 < 4) {
        void* block = kind % 8 == 0 ? ledger.allocate_on(foreign, size) : ledger.allocate(size);
        RC_ASSERT((block != nullptr) == (held + size <= budget));
        if (block != nullptr) {
          blocks.emplace_back(block, size);
          held += size;
        }
      } else if (kind % 8 == 4) {
        held += charges.emplace_back(ledger.charge(mebibyte)) != nullptr ? mebibyte : 0;
      } else if (!blocks.empty()) {
        const auto chosen = blocks.begin() + amount % std::ssize(blocks);
        card.gpu.use(chosen->first, ledger.stream());
        if (kind % 8 == 5) {
          card.gpu.use(chosen->first, foreign);
          ledger.record(chosen->first, foreign);
        } else {
          ledger.deallocate(chosen->first);
          held -= chosen->second;
          blocks.erase(chosen);
        }
      }
      RC_ASSERT(ledger.total().now() == held);
      RC_ASSERT(card.gpu.reserved() <= budget + GpuBackend::slack);
    }
    for (const auto& [block, size] : blocks) {
      ledger.deallocate(block);
    }
    for (void* block : charges) {
      ledger.deallocate(block);
    }
    ledger.trim();
    RC_ASSERT(ledger.total().now() == 0U);
    RC_ASSERT(card.gpu.reserved() == 0U);
    RC_ASSERT(card.gpu.freed_too_early == 0);
  });
}

TEST_CASE("freed blocks stay in a GPU's pool until the budget needs their room") {
  Card card(4000 * mebibyte, 1000 * mebibyte);
  card.ledger.deallocate(card.ledger.allocate(600 * mebibyte));
  card.ledger.deallocate(card.ledger.allocate(600 * mebibyte));
  CHECK(card.gpu.trims == 0);

  // As for a model in a child process, which cannot use the pool.
  void* elsewhere = card.ledger.charge(600 * mebibyte);
  CHECK(elsewhere != nullptr);
  CHECK(card.gpu.reserved() == 0);
  card.ledger.deallocate(elsewhere);

  card.gpu.fragments = 600 * mebibyte;
  CHECK(card.ledger.allocate(600 * mebibyte) == nullptr);
  CHECK(card.ledger.total().now() == 0);
  CHECK(card.gpu.reserved() == 600 * mebibyte);
  elsewhere = card.ledger.charge(600 * mebibyte);
  CHECK(elsewhere != nullptr);
  card.ledger.deallocate(elsewhere);
}

TEST_CASE("a GPU that is full or broken leaves nothing charged") {
  Card card(100, 1000);
  CHECK(card.ledger.allocate(101) == nullptr);
  card.gpu.is_broken = true;
  CHECK_THROWS(card.ledger.allocate(1));
  CHECK(card.ledger.total().now() == 0);
  CHECK(card.ledger.values().bytes.peak() == 0);
}

TEST_CASE("a model moves on a stream of its own while another holds the GPU") {
  Card card(1000, 1000);
  Ledger main_memory(1000);
  const Ledger::Turn computing(card.ledger, card.ledger.account("thinker"), true);
  Stream moving = nullptr;
  void* weights = nullptr;
  void* staged = nullptr;
  std::thread([&] {
    const Ledger::Turn turn(card.ledger, card.ledger.account("judge"), false);
    moving = card.ledger.stream();
    weights = card.ledger.allocate(100);
    staged = main_memory.allocate(20);
  }).join();
  CHECK(moving != card.ledger.stream());
  CHECK(card.ledger.account("judge").bytes.now() == 100);
  CHECK(main_memory.account("judge").bytes.now() == 20);

  card.gpu.use(weights, card.ledger.stream());
  card.ledger.deallocate(weights);
  main_memory.deallocate(staged);
  CHECK(card.gpu.freed_too_early == 0);
}

TEST_CASE("pinned blocks may fill three quarters of the CPU's budget") {
  const rd_host& host = host_table();
  Ledger& ledger = ledger_of(RD_DEVICE_CPU);
  const size_t budget = ledger.budget();
  const size_t before = ledger.total().now();
  ledger.set_budget(4 * (before + 1000));
  const size_t room = 2 * before + 3000;
  CHECK(host.allocate(RD_DEVICE_PINNED, room + 1) == nullptr);
  void* block = host.allocate(RD_DEVICE_PINNED, room);
  CHECK(ledger.total().now() == before + room);
  host.deallocate(RD_DEVICE_PINNED, block);
  CHECK(ledger.total().now() == before);
  ledger.set_budget(budget);

  testing::FakeGpu gpu(0);
  HostBackend pinned(&gpu);
  block = ledger.allocate_from(pinned, 100, budget);
  CHECK(gpu.pinned_blocks == 1);
  ledger.deallocate_to(pinned, block);
  CHECK(gpu.pinned_blocks == 0);
}

TEST_CASE("a device that is absent gives a plugin nothing") {
  const Device absent = present_devices().back() + 1;
  CHECK(host_table().allocate(absent, 1) == nullptr);
  CHECK(why_no_gpu().empty() == (absent > RD_DEVICE_CUDA));
}

TEST_CASE("trimming gives freed main memory back, whichever thread had it") {
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
  SKIP("A sanitizer has a malloc of its own.");
#endif
  constexpr size_t count = 48;
  Ledger& ledger = ledger_of(RD_DEVICE_CPU);
  std::vector<void*> blocks(count);
  std::thread([&] {
    for (void*& block : blocks) {
      block = std::memset(ledger.allocate(mebibyte), 1, mebibyte);
    }
  }).join();
  const size_t before = resident_bytes();
  for (void* block : blocks) {
    ledger.deallocate(block);
  }
  ledger.trim();
  CHECK(resident_bytes() < before - count * mebibyte * 9 / 10);
}

TEST_CASE("the free memory is the least that the machine and each control group have left") {
  const testing::TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 900 kB\nMemFree: 10 kB\nMemAvailable:   800 kB\n");
  CHECK(free_host_memory(root.path()) == size_t{800} * 1024);
  CHECK(total_host_memory(root.path()) == size_t{900} * 1024);

  SECTION("version 2, limited above the process's own group") {
    root.write("proc/self/cgroup", "0::/jobs/mine\n");
    root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    root.write("sys/fs/cgroup/jobs/memory.max", "5000\n");
    root.write("sys/fs/cgroup/jobs/memory.current", "3000\n");
    root.write("sys/fs/cgroup/jobs/memory.stat", "anon 2000\ninactive_file 700\nactive_file 300\n");
    CHECK(free_host_memory(root.path()) == 3000);
    CHECK(total_host_memory(root.path()) == 5000);
  }
  SECTION("version 1, in a container that sees its own group as the root") {
    root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1500\n");
    root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
    CHECK(free_host_memory(root.path()) == 4000);
  }
  SECTION("version 1, with no limit") {
    root.write("proc/self/cgroup", "4:memory:/\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(free_host_memory(root.path()) == size_t{800} * 1024);
  }
}
