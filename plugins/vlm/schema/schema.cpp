#include "schema/schema.hpp"

#include <algorithm>

namespace vlm {
namespace {

using Kind = Step::Kind;

/// The part of a string's character that comes next.
enum Part : uint8_t {
  lead,
  escape,
  hex_1,
  hex_2,
  hex_2_below_surrogates,
  hex_3,
  hex_4,
  tail_1,  // The number of UTF-8 continuation bytes left.
  tail_2,
  tail_3,
  after_e0,
  after_ed,
  after_f0,
  after_f4
};

struct Edge {
  Part from;
  std::string_view ranges;  // Pairs of a first byte and a last.
  Part to;
};

constexpr std::string_view hex_digits = "09afAF";
constexpr std::string_view continuation = "\x80\xBF";

/// JSON's escapes, and UTF-8 without overlong forms, surrogates or anything past U+10FFFF. The
/// first byte of a part's first edge is on its shortest way out.
constexpr std::array edges{
    Edge{lead, " !#[]\x7F", lead},
    Edge{lead, R"(\\)", escape},
    Edge{lead, "\xC2\xDF", tail_1},
    Edge{lead, "\xE0\xE0", after_e0},
    Edge{lead, "\xE1\xEC\xEE\xEF", tail_2},
    Edge{lead, "\xED\xED", after_ed},
    Edge{lead, "\xF0\xF0", after_f0},
    Edge{lead, "\xF1\xF3", tail_3},
    Edge{lead, "\xF4\xF4", after_f4},
    Edge{tail_1, continuation, lead},
    Edge{tail_2, continuation, tail_1},
    Edge{tail_3, continuation, tail_2},
    Edge{after_e0, "\xA0\xBF", tail_1},
    Edge{after_ed, "\x80\x9F", tail_1},
    Edge{after_f0, "\x90\xBF", tail_2},
    Edge{after_f4, "\x80\x8F", tail_2},
    Edge{escape, R"(nn""\\//bbffrrtt)", lead},
    Edge{escape, "uu", hex_1},
    Edge{hex_1, "09acefACEF", hex_2},
    Edge{hex_1, "ddDD", hex_2_below_surrogates},
    Edge{hex_2, hex_digits, hex_3},
    Edge{hex_2_below_surrogates, "07", hex_3},
    Edge{hex_3, "2901afAF", hex_4},
    Edge{hex_4, hex_digits, lead}};

bool is_among(char byte, std::string_view ranges) {
  const auto code = [](char letter) { return static_cast<uint8_t>(letter); };
  for (size_t i = 0; i < ranges.size(); i += 2) {
    if (code(byte) >= code(ranges[i]) && code(byte) <= code(ranges[i + 1])) {
      return true;
    }
  }
  return false;
}

/// False when there is no room for one more.
bool count_one(Count& count) {
  if (count.most == 0) {
    return false;
  }
  count = {std::max(count.least - 1, 0), count.most - 1};
  return true;
}

}  // namespace

Schema::Schema(std::string_view text)
    : program_(std::make_shared<const Program>(std::string(text), compile_schema(text))) {}

Schema::State Schema::start() const {
  return State(program_);
}

Schema::State::State(std::shared_ptr<const Program> program) : program_(std::move(program)) {
  go_to(0);
}

bool Schema::State::accept(std::string_view bytes) {
  const Position before = at_;
  for (const char byte : bytes) {
    if (!advance(byte)) {
      at_ = before;
      return false;
    }
  }
  return true;
}

std::string Schema::State::completion() const {
  std::string text;
  for (State rest = *this; !rest.at_end();) {
    const std::string part = rest.owed();
    if (part.empty()) {
      rest.leave_step(true);
    } else {
      rest.accept(part);
      text += part;
    }
  }
  return text;
}

Schema::State::Position Schema::State::position_within(int32_t reach) const {
  Position position = at_;
  position.progress.count.most = std::min(position.progress.count.most, reach);
  for (Count& count : position.arrays) {
    count.most = std::min(count.most, reach);
  }
  return position;
}

/// No step can take a byte that may also follow it, so there is never a choice to go back on.
bool Schema::State::advance(char byte) {
  for (; !at_end(); leave_step(byte == ']')) {
    if (take(byte)) {
      return true;
    }
    if (!owed().empty()) {
      break;
    }
  }
  return false;
}

void Schema::State::go_to(size_t index) {
  at_.step = index;
  at_.progress = {at_end() ? Count() : step().count};
}

bool Schema::State::take(char byte) {
  switch (step().kind) {
    case Kind::literal:
      return take_literal(byte);
    case Kind::space:
      return is_among(byte, "  \t\n\r\r") && count_one(at_.progress.count);
    case Kind::characters:
      return take_character(byte);
    case Kind::number:
      return take_digit(byte);
    case Kind::after_element:
      if (byte == ',' && count_one(at_.arrays[step().depth])) {
        go_to(step().target);
        return true;
      }
      return false;
    default:
      return false;
  }
}

bool Schema::State::take_literal(char byte) {
  const std::vector<std::string>& choices = step().choices;
  Progress& progress = at_.progress;
  const auto so_far = std::string_view(choices[progress.choice]).substr(0, progress.length);
  for (uint32_t i = progress.choice; i < choices.size(); ++i) {
    const std::string& choice = choices[i];
    if (choice.size() > so_far.size() && choice[so_far.size()] == byte &&
        choice.starts_with(so_far)) {
      progress.choice = i;
      ++progress.length;
      return true;
    }
  }
  return false;
}

bool Schema::State::take_character(char byte) {
  Progress& progress = at_.progress;
  const auto* edge = std::ranges::find_if(edges, [&](const Edge& it) {
    return it.from == progress.expected && is_among(byte, it.ranges);
  });
  if (edge == edges.end() || (edge->from == lead && !count_one(progress.count))) {
    return false;
  }
  progress.expected = edge->to;
  return true;
}

bool Schema::State::take_digit(char byte) {
  Progress longer = at_.progress;
  longer.number.at(longer.length++) = byte;
  if (!step().range.completion({longer.number.data(), longer.length})) {
    return false;
  }
  at_.progress = longer;
  return true;
}

std::string Schema::State::owed() const {
  const Progress& progress = at_.progress;
  switch (step().kind) {
    case Kind::literal:
      return step().choices[progress.choice].substr(progress.length);
    case Kind::characters:
      if (progress.expected == lead && progress.count.least == 0) {
        return {};
      }
      return {std::ranges::find(edges, progress.expected, &Edge::from)->ranges.front()};
    case Kind::number:
      return step().range.completion({progress.number.data(), progress.length}).value();
    case Kind::after_element:
      return at_.arrays[step().depth].least > 0 ? "," : "";
    default:
      return {};
  }
}

void Schema::State::leave_step(bool closing) {
  const Step& left = step();
  if (left.kind == Kind::open_array) {
    Count count = left.count;
    if ((closing && count.least == 0) || !count_one(count)) {
      go_to(left.target);
    } else {
      at_.arrays[left.depth] = count;
      go_to(at_.step + 2);  // Past the space that follows a comma.
    }
    return;
  }
  if (left.kind == Kind::after_element) {
    at_.arrays[left.depth] = {};
  }
  go_to(at_.step + 1);
}

}  // namespace vlm
