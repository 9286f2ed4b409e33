#include "maze/sources.hpp"

#include <fmt/format.h>

#include "maze/faults.hpp"
#include "maze/near_miss.hpp"
#include "maze/paint.hpp"

namespace puzzles {
namespace {

MazeKind maze_kind(const rd::Record& options) {
  const auto size = static_cast<int>(options["size"].integer());
  const int64_t usual_openings = size == 2 ? 0 : 2;  // A 2x2 maze has one wall.
  const MazeKind kind{
      .size = size,
      .held_out = options["split"].text() == "test",
      .openings = options["openings"].is_null() ? usual_openings : options["openings"].integer(),
      .min_moves = options["min_moves"].integer(),
      .max_moves = options["max_moves"].integer()};
  if (kind.min_moves > kind.max_moves) {
    throw rd::bad_option(
        "min_moves",
        fmt::format("min_moves ({}) is above max_moves ({})", kind.min_moves, kind.max_moves));
  }
  return kind;
}

rd::Error none_of_kind(const MazeKind& kind, std::string_view wanted) {
  return rd::bad_option(
      "size",
      fmt::format(
          "found no {0}x{0} {1} in the {2} split with {3} openings and a path of {4} to {5} "
          "moves; raise size, or lower openings or min_moves",
          kind.size,
          wanted,
          kind.held_out ? "test" : "train",
          kind.openings,
          kind.min_moves,
          kind.max_moves));
}

NearMiss near_miss(const MazeKind& kind, uint64_t seed) {
  if (std::optional<NearMiss> found = generate_near_miss(kind, seed)) {
    return *std::move(found);
  }
  throw none_of_kind(kind, "maze with a wall to cross");
}

rd::Record maze_fields(const Maze& maze, const rd::Record& options, int64_t index) {
  const int size = maze.passages.size();
  const auto cell_pixels = static_cast<int>(options["cell"].integer());
  const std::vector<Move> path = shortest_path(maze);
  Cell cell = maze.start;
  std::string trace = cell_name(cell);
  std::string instruction;
  for (const Move move : path) {
    cell = cell.after(move);
    trace += ' ' + cell_name(cell);
    instruction += instruction.empty() ? "" : " ";
    instruction += move_letter(move);
  }
  rd::List frames;
  for (size_t moves = 1; options["frames"].boolean() && moves <= path.size(); ++moves) {
    frames.emplace_back(draw_route(maze, cell_pixels, std::span(path).first(moves)));
  }
  return {
      {"id", item_id(options, index)},
      {"puzzle", "maze"},
      {"prompt", options["prompt"]},
      {"images", rd::List{draw_maze(maze, cell_pixels)}},
      {"size", size},
      {"layout", layout_text(maze.passages)},
      {"maze", maze_text(maze)},
      {"start", cell_name(maze.start)},
      {"goal", cell_name(maze.goal)},
      {"moves", path.size()},
      {"trace", trace},
      {"instruction", instruction},
      {"reference", draw_route(maze, cell_pixels, path)},
      {"frames", std::move(frames)}};
}

}  // namespace

MazeSource::MazeSource(const rd::Setup& setup) : PuzzleSource(setup), kind_(maze_kind(options_)) {
  maze(0);  // Refuses a kind that has no mazes before any work starts.
}

void MazeSource::item(int64_t index, rd::Record& fields) {
  fields = maze_fields(maze(index), options_, index);
}

Maze MazeSource::maze(int64_t index) const {
  if (const std::optional<Maze> found = generate_maze(kind_, item_seed(options_, index))) {
    return *found;
  }
  throw none_of_kind(kind_, "maze");
}

MazePairs::MazePairs(const rd::Setup& setup) : PuzzleSource(setup), kind_(maze_kind(options_)) {
  if (options_["count"].integer() % 2 != 0) {
    throw rd::bad_option("count", "count must be even, as each maze gives a true and a false item");
  }
  near_miss(kind_, item_seed(options_, 0));
}

void MazePairs::item(int64_t index, rd::Record& fields) {
  const int64_t pair = index / 2;
  const uint64_t seed = item_seed(options_, pair);
  const NearMiss miss = near_miss(kind_, seed);
  const Maze& maze = miss.maze;
  const auto cell_pixels = static_cast<int>(options_["cell"].integer());
  fields = maze_fields(maze, options_, index);

  const auto label = [&](std::string_view name, const rd::Value& output, const Fault& fault) {
    fields.set("output", output);
    fields.set("answer", name == "none");
    fields.set("fault", name);
    fields.set("explanation", fault.explanation);
    fields.set("edit", fault.edit);
  };
  if (index % 2 == 0) {
    label("none", fields["reference"].image(), {std::string(maze_is_solved), ""});
  } else if (pair % 2 == 0) {
    const std::vector<Cell> cells = cells_along(maze.start, miss.route);
    const Fault fault = crossed_wall(cells[miss.crossing], cells[miss.crossing + 1]);
    label("wall", draw_route(maze, cell_pixels, miss.route), fault);
  } else {
    const std::vector<Move> path = shortest_path(maze);
    const std::vector<Cell> cells = cells_along(maze.start, path);
    const size_t gap = rd::derive(seed, "gap") % path.size();
    label("gap", draw_route(maze, cell_pixels, path, gap), gap_in_line(cells[gap], cells[gap + 1]));
  }
}

}  // namespace puzzles
