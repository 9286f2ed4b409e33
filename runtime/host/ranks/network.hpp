// What the runtime asks of the MPI and NCCL modules. They are built with it, so this is no ABI.
// Each function throws std::runtime_error with the library's reason.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace redraft::ranks {

/// Contiguous floats or doubles.
struct FloatBuffer {
  void* data;
  size_t count;
  size_t width;  ///< Of each, in bytes.

  size_t bytes() const { return count * width; }
};

/// Every rank calls each at once. See rd_ranks.
class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual void reduce_scatter(float* data, size_t floats_in_part) = 0;
  virtual void all_gather(void* data, size_t bytes_in_part) = 0;
};

/// Messages keep their order within one.
enum class Channel {
  requests,  ///< What rank 0 asks of the others, and their answers.
  calls      ///< What they ask of the models that only rank 0 has, and its answers.
};

/// This process's place among those that mpirun started. Safe on any thread. A function that waits
/// keeps a core busy.
class Network : public Collectives {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void send(int to, Channel channel, std::span<const uint8_t> data) = 0;

  /// Whether `receive` has a message to read. Never waits.
  virtual bool has_message(int from, Channel channel) = 0;

  /// `data` must be as large as what was sent.
  virtual void receive(int from, Channel channel, std::span<uint8_t> data) = 0;

  /// Every rank calls it, and each is left with the sum.
  virtual void all_reduce(FloatBuffer buffer) = 0;

  /// Waits for the others to leave too. If a process ends without this, mpirun ends the job.
  virtual void leave() = 0;
};

struct NetworkDriver {
  std::unique_ptr<Network> (*join)();
};

/// One GPU of each rank. Each function waits for the GPU's earlier work, and for its own.
class GpuGroup : public Collectives {
 public:
  /// As Network::all_reduce, for each of the parts.
  virtual void all_reduce(std::span<const FloatBuffer> parts) = 0;
};

struct GpuGroupDriver {
  /// As ncclGetUniqueId: one rank makes it, and every rank joins with it.
  std::vector<uint8_t> (*make_unique_id)();
  std::unique_ptr<GpuGroup> (*join)(
      const std::vector<uint8_t>& unique_id, int rank, int size, int gpu);
};

}  // namespace redraft::ranks

// Each module's one symbol.
extern "C" {
__attribute__((visibility("default"))) extern const redraft::ranks::NetworkDriver redraft_mpi;
__attribute__((visibility("default"))) extern const redraft::ranks::GpuGroupDriver redraft_nccl;
}
