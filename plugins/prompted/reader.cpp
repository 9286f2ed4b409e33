#include "reader.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "prompt.hpp"

namespace prompted {
namespace {

/// How far from a value its label is looked for.
constexpr size_t reach = 200;

/// The text with blanks for its markup, and ASCII for its punctuation. Every offset stays, and so
/// does the mark that opens a quoted "Score: 5".
std::string undecorated(std::string_view text) {
  static const Pattern markup(R"(```[a-z]*(?=\s) | [*_`'$\]{}\t\r] | (?<!\[) \[ (?!\[) | &nbsp;
      | " (?! [a-z\ ]++ : \h*+ \w [^"\n]{0,5} " ) | \A " (?= [^"]*+ " \s*+ \z )
      | \\ (?: text(?:bf)? | math(?:rm|bf) | [()\[\]] ) | </? (?: b | i | em | strong | p ) >
      | </answer> | <\|end_of_box\|> | 【 | 】 | 「 | 」
      | \xC2\xA0 | \xE2\x80 [\x80-\x8B\x98-\x9D\xAF] | \xE3\x80\x80 | \xEF\xBB\xBF)");
  constexpr std::array<std::pair<std::string_view, char>, 9> punctuation{
      {{"：", ':'},
       {"，", ','},
       {"。", '.'},
       {"；", ';'},
       {"！", '!'},
       {"（", '('},
       {"）", ')'},
       {"–", '-'},
       {"—", '-'}}};
  std::string plain(text);
  for (const Pattern::Groups& match : markup.find_all(text)) {
    overwrite(plain, offset(match[0], text), match[0].size(), ' ');
  }
  for (const auto& [wide, narrow] : punctuation) {
    for (size_t at = plain.find(wide); at != plain.npos; at = plain.find(wide, at)) {
      plain.replace(at, wide.size(), std::string(1, narrow).append(wide.size() - 1, ' '));
    }
  }
  return plain;
}

/// Replaces each %NAME in an expression with the piece of that name. A piece may use later ones.
Pattern expand(std::string expression, bool scores = true, const std::string& dimension = "") {
  const std::vector<std::pair<std::string_view, std::string>> pieces{
      {"%RANGE", R"((?: (%NUMBER) \h* (?: - | to | , ) \h* ))"},
      {"%NUMBER", R"((?> [-+]? (?: \d+ (?: \.\d+ )? | \.\d+ ) ))"},
      // These are never read, but they may gainsay a score.
      {"%SPELLED",
       R"((?: \b (?: zero | (?<= :\h | is\h ) one | two | three | four | five | ten
            | and\ a\ half | or\ (?: lower | higher ) ) \b
          | (?: 一 | 二 | 三 | 四 | 五 | 十 | 百 ) (?= 分 ) | \xEF\xBC[\x90-\x99] ))"},
      {"%STARTS",
       R"((?: ^ | [.!;,(<] | <answer> ) [\h\#>-]*+ (?: \d\.\h+ )?
          (?: (?: so | and | thus | hence | therefore | I\ think | I\ believe ) \h+ )?
          (?: (?: the | its ) \h+ )?)"},
      {"%ASSIGNS", R"(\h*+ (?: : | = | -\h | is\b :? | > | 为 | 是 )? \s*+ \z)"},
      {"%LABEL", scores ? "(?: score | rating | grade | 评分 | 得分 | 分数 )" : R"((?: answer | 答案
                   | (?: correct | right | best ) \h+ (?: answer | option | choice ) ))"},
      {"%DIMENSION", dimension.empty() ? "(*FAIL)" : name_expression(dimension)}};
  for (const auto& [name, piece] : pieces) {
    for (size_t at = expression.find(name); at != std::string::npos; at = expression.find(name)) {
      expression.replace(at, name.size(), piece);
    }
  }
  return Pattern(expression);
}

/// Its groups are a word, a number, and what that number is out of.
Pattern value_pattern(Words words, bool scores) {
  std::ranges::sort(words, std::greater());  // So that "red car" is tried before "red".
  std::string any = "(*FAIL)";
  for (const auto& [word, value] : words) {
    any += '|' + literal_expression(trim(undecorated(word)));
  }
  const char* number = R"(| %SPELLED | (?<! [\w.] ) (%NUMBER)
      (?: \h* \(? (?: / | (?: points?\h | stars?\h )? out\ of | of ) \h* (%NUMBER) \)? )?+)";
  return expand(fmt::format(R"((?<!\w) ({}) (?!\w) {})", any, scores ? number : ""));
}

/// Group 1 marks a final statement, before which all is working.
constexpr const char* labels = R"((?:
      \b ( (?: final | overall ) \h* (?: %DIMENSION \h* )? %LABEL )
    | (?: %STARTS (?: total\h+ | 综合 | 最终 | 总体 )? | \b my\h+ | \b %DIMENSION \h+ ) %LABEL
    | (?: %STARTS | \b my\h+ ) (?: (?:final\h+)? verdict | final\h+answer | 总分 ) ) %ASSIGNS)";

/// What follows these may as well be prose, as in "Quality: 2 edges are soft".
constexpr const char* weak_labels = R"((?:
      \\boxed | \[\[ | <answer> | <\|begin\ of\ box\|>
    | ^ [\h\#-]*+ (?: %DIMENSION | overall ) %ASSIGNS
    | \b I \h+ (?: (?: d | ll | would | will ) \h+ )? (?: give | rate | score | award | assign ) \h+
      (?: it \h+ | (?: this | the ) \h+ (?: [a-z]+ \h+ ){0,2}? )? (?: (?: as | at ) \h+ )?
      (?: an? \h+ (?: %LABEL \h+ of )? )?
    | (?<! never\h ) \b (?: deserves | earns | gets | receives | merits ) \h+ a \h+ %LABEL \h+ of
    ) \s*+ \z)";

double to_number(std::string_view text) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  double value = NAN;  // Stays so when the number is too large.
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// The text around a value.
struct Context {
  std::string_view before;
  std::string_view after;

  /// Nothing makes it a range, a share or another number.
  bool ends_a_clause() const {
    static const Pattern end(R"(\A \h*+ (?: (?: points? | stars? | overall | 分 ) \h*+ )?
        (?: $ | [;!)<(] | \. (?!\d) | (?: , | -\h ) (?! \h* \d )
          | (?<=\h) (?: (?: because | since | as | for | on ) \b | (?-i: [A-Z][a-z] ) ) ))");
    return end.occurs_in(after);
  }

  /// It is the first line, the last after a sentence, or a fraction that starts a sentence.
  bool stands_alone(bool is_fraction) const {
    static const Pattern line_end(R"(\A \h*+ $)");
    static const Pattern last_line(R"([.!] \h*+ \n \s*+ \z)");
    static const Pattern sentence(R"((?: ^ | [.!]\h ) \h*+ \z)");
    return (trim(before).empty() && (line_end.occurs_in(after) || is_last())) ||
           (is_last() && last_line.occurs_in(before)) ||
           (is_fraction && sentence.occurs_in(before) && ends_a_clause());
  }

  bool is_last() const { return trim(after).empty() || trim(after) == "." || trim(after) == "!"; }

  /// As in "Yes, it is" and "B. A cube", but not in "No doubt" or "A (red) cube".
  bool is_set_apart() const {
    static const Pattern end(R"(\A \h*+ (?: $ | [;!)<] | [.,:] (?! [\w.] ) | -\h
        | \( [^)\n]*+ \) \h*+ (?: $ | \. ) | (?: because | since | as ) \b ))");
    return end.occurs_in(after);
  }

  /// As in a list's "1. Sharp".
  bool is_an_index() const {
    static const Pattern start(R"((?: ^ | \( ) \h*+ \z)");
    static const Pattern item(R"(\A [.)] \h++ [^\s\d])");
    return start.occurs_in(before) && item.occurs_in(after);
  }

  /// As in "2 flaws", "no cat" and "Picture 2".
  bool is_about_something_else() const {
    static const Pattern named(R"(\b (?: picture | image | figure | step | question | confidence
        (?: \h+ score )? \h* : | there\ are | ask(?:s|ed)\ for
        | (?: number | count ) \h+ of \h+ (?! points | stars ) (?: [a-z]++ \h*+ ){1,5}?
          (?: is | was | : ) ) \h*+ \z)");
    static const Pattern proposed(
        R"(\b (?: an? | or | it | maybe | perhaps | say | (?: score | rating ) \h of ) \h++ \z)");
    static const Pattern noun(R"(\A (?: [a-z:%] | - (?! point | star ) \w
        | \h*+ (?: 个 | 個 | 只 | 张 | 处 | 条 | 种 | 位 | 人 | 개 | つ | 枚 )
        | \h++ (?! (?: a[st] | because | being | depending | fits | for | given | i[fs] | instead
            | now | on | out | overall | p[ou]i?nt\w* | pts | seems | since | stars? | then | with
            | would ) \b ) (?-i: [a-z] ) ))");
    return named.occurs_in(before) || (noun.occurs_in(after) && !proposed.occurs_in(before));
  }
};

/// Whether the sentence makes its statement depend on something.
bool is_hedged(std::string_view before, std::string_view after) {
  static const Pattern condition(
      R"(\b (?: if | unless | otherwise ) \b | \A \h* (?: were | had ) \b)");
  static const Pattern concession(R"(\b even \h+ if \b)");
  constexpr std::string_view stops = ".!?\n";
  return condition.occurs_in(before.substr(before.find_last_of(stops) + 1)) ||
         condition.occurs_in(concession.remove_from(after.substr(0, after.find_first_of(stops))));
}

/// Whether the words after a choice weaken it: in its sentence, at the next one's start, or later.
bool is_taken_back(std::string_view after) {
  static const Pattern doubt(R"(
      \A (?: [^.!\n]*? [,;(.!\n-] )? [\s)]*+ (?: but | however | (?:al)?though | except | or ) \b
    | \A [^.!\n]*+ [.!\s]++ actually \b
    | \A \W*+ (?: mostly | partly | partially | probably | possibly | almost
      | (?: sort | kind ) \ of ) \b
    | \? | \b (?: maybe | perhaps | unsure | not\ (?: sure | certain ) | hard\ to\ (?: tell | say )
      | can (?: not | \ t ) \ (?: tell | say | determine ) ) \b)");
  return doubt.occurs_in(after);
}

}  // namespace

struct Reader::Mention {
  enum class Kind { passing, opening, statement, final };

  double value;  ///< NaN when it cannot be read.
  size_t at;
  Kind kind = Kind::passing;
  bool suffices = false;
  bool may_be_of_a_part = false;  ///< Then what comes before it must agree too.

  bool states() const { return kind >= Kind::statement; }
};

Reader::Reader(Words words) : Reader(std::move(words), std::nullopt, "", "answer") {}

Reader::Reader(Scale scale, const std::string& dimension, const std::string& key)
    : Reader(
          scale.whole && scale.lowest == 0 && scale.highest == 1 ? verdict_words() : Words(),
          scale,
          rd::lower_case(dimension),
          rd::lower_case(key)) {
  keys_.insert(
      keys_.end(),
      {"score", "rating", "final_score", "final score", "overall_score", dimension_ + "_score"});
}

Reader::Reader(
    Words words, std::optional<Scale> scale, const std::string& dimension, std::string key)
    : words_(std::move(words)),
      scale_(scale),
      dimension_(dimension),
      keys_{std::move(key)},
      value_(value_pattern(words_, scale.has_value())),
      label_(expand(labels, scale.has_value(), dimension)),
      weak_label_(expand(weak_labels, scale.has_value(), dimension)) {}

Reader::Reading Reader::read(std::string_view text) const {
  std::vector<std::string> keys = keys_;
  if (scale_) {
    keys.push_back(dimension_);
  }
  Objects objects = find_objects(text, keys);
  if (objects.broken && !scale_) {  // A score can be read as prose, but an edit would be lost.
    throw unreadable("the reply's object with \"answer\" is not valid JSON");
  }
  const std::vector<Mention> all = mentions(text, objects);
  const auto chosen = std::ranges::find_if(all.rbegin(), all.rend(), &Mention::suffices);
  if (chosen == all.rend()) {
    throw unreadable(fmt::format("the reply plainly states no {}", scale_ ? "score" : "answer"));
  }
  on_scale(chosen->value);
  for (const Mention& other : all) {
    const bool follows = other.at > chosen->at;
    // What follows may be a total, or the end of another scale. A year is harmless.
    const bool could_be_meant = !scale_ || std::isnan(other.value) || scale_->holds(other.value) ||
                                (follows && other.value < 1000);
    if (other.value != chosen->value &&
        (other.states() || ((follows || chosen->may_be_of_a_part) && could_be_meant))) {
      throw unreadable(
          fmt::format("the reply gives {} that may differ", scale_ ? "scores" : "answers"));
    }
  }
  return {
      chosen->value, std::ranges::find_if(all, &Mention::states)->at, std::move(objects.answers)};
}

std::vector<Reader::Mention> Reader::mentions(std::string_view text, const Objects& objects) const {
  std::string prose = undecorated(text);
  check_and_blank_scales(prose);
  for (const std::string_view object : objects.others) {
    overwrite(prose, offset(object, text), object.size(), '\x01');
  }
  for (const ReplyObject& object : objects.answers) {
    overwrite(prose, offset(object.source, text), object.source.size(), '\n');
  }
  std::vector<Mention> all = in_prose(prose);
  const auto last_word = std::ranges::find(all, Mention::Kind::final, &Mention::kind);
  all.erase(all.begin(), last_word == all.end() ? all.begin() : last_word);

  for (const ReplyObject& object : objects.answers) {
    const size_t start = offset(object.source, text);
    const size_t at = offset(object.after_key(keys_.front()), text);
    const bool hedged = is_hedged(tail(std::string_view(prose).substr(0, start), reach), "");
    for (const double value : in_object(object.fields)) {
      all.push_back({value, at, Mention::Kind::statement, !hedged});
    }
  }
  std::ranges::stable_sort(all, {}, &Mention::at);
  // An opening "A. A dog" may start a list, and a lone "Colour score: 3" may be a part's. So they
  // count only where nothing is stated.
  const auto opening = std::ranges::find(all, Mention::Kind::opening, &Mention::kind);
  if (opening != all.end() && std::ranges::none_of(all, &Mention::states)) {
    *opening = {opening->value, opening->at, Mention::Kind::statement, true};
  }
  return all;
}

std::vector<Reader::Mention> Reader::in_prose(std::string_view prose) const {
  static const Pattern retraction = expand(R"(
      (?: %STARTS | \b (?: final | overall | total ) \h* ) %LABEL \h*+ \K : (?! \s*+ (?: [-+.]?\d
        | \[\[ | \\boxed | (?: yes | no | true | false ) \b ) )
    | \b (?: wait \h* [,.!-] | scratch\ that | correction \h* : | on\ second\ thought ))");
  std::vector<Mention> all;
  for (const Pattern::Groups& match : value_.find_all(prose)) {
    if (const std::optional<Mention> mention = classify(prose, match)) {
      all.push_back(*mention);
    }
  }
  for (const Pattern::Groups& match : retraction.find_all(prose)) {
    const size_t at = offset(match[0], prose);
    const size_t next = prose.find_first_not_of(" \n(", at + 1);
    if (std::ranges::count(all, next, &Mention::at) == 0) {  // Else the label has its value.
      all.push_back({NAN, at});
    }
  }
  std::ranges::stable_sort(all, {}, &Mention::at);
  return all;
}

namespace {

/// Without the "option (" that may lead up to a word.
Context context_of(std::string_view prose, size_t at, size_t end, bool is_word) {
  static const Pattern option(R"((?: \b (?: option | choice ) \h++ \(? | \( ) \h*+ \z)");
  Context context{tail(prose.substr(0, at), reach), prose.substr(end, reach)};
  if (const Pattern::Groups lead_in = option.find(context.before); is_word && !lead_in.empty()) {
    context.before.remove_suffix(lead_in[0].size());
  }
  return context;
}

bool is_under_a_heading(std::string_view lead, bool is_word) {
  static const Pattern heading(R"(^ [^\n]* [^\s.!\d] \h*+ \n \s*+ \z)");
  static const Pattern listed(R"(^ [\h(-]*+ [a-z] [.):] \h [^\n]*+ \s*+ \z)");
  return heading.occurs_in(lead) && !(is_word && listed.occurs_in(lead));
}

/// Whether the whole reply is this number, under a label that was not asked for.
bool is_alone_under_a_label(const Context& context, size_t at) {
  static const Pattern other_label = expand(R"(\A \s*+ (?! .* \b (?: m(?:ax|in)(?:imum)? | highest
      | lowest | possible | perfect | confidence | example | previous | draft | initial ) \b )
      [\h\#-]*+ (?: [\w-]++ \h++ ){1,5} %LABEL \h*+ : \s*+ \z)");
  return at <= reach && context.is_last() && other_label.occurs_in(context.before);
}

bool is_firm_word(const Context& context, std::string_view rest) {
  return context.is_last() || (context.is_set_apart() && !is_taken_back(rest));
}

bool opens_with_a_word(const Context& context, std::string_view rest) {
  return context.is_set_apart() && is_firm_word(context, rest) &&
         trim(context.before, " \n#").empty();
}

bool is_in_passing(const Context& context, std::string_view from_it_on) {
  static const Pattern article(R"(\A (?-i: a \h++ \w | A \h++ [A-Z\d] \w ))");
  return context.is_about_something_else() || article.occurs_in(from_it_on.substr(0, reach));
}

}  // namespace

std::optional<Reader::Mention> Reader::classify(
    std::string_view prose, const Pattern::Groups& match) const {
  static const Pattern scale_end(R"(\b (?: out\ of | max | maximum ) \h*+ \z)");

  const size_t at = offset(match[0], prose);
  const size_t end = at + match[0].size();
  const bool is_word = !match[1].empty();
  Mention mention{value_of(match), at};
  const Context context = context_of(prose, at, end, is_word);
  if (!is_word && context.is_an_index()) {
    return std::nullopt;
  }
  const bool is_apart = is_word && context.is_set_apart();
  const bool ends = is_apart || context.ends_a_clause();
  Pattern::Groups label = label_.find(context.before);
  if (!ends && !is_word && !label.empty()) {
    return Mention{NAN, at, Mention::Kind::statement};
  }
  label = label.empty() ? weak_label_.find(context.before) : label;
  const bool stated = label.empty() ? context.stands_alone(!is_word && !match[3].empty()) : ends;
  if (!stated && !is_apart && is_in_passing(context, prose.substr(at))) {
    return std::nullopt;
  }
  const std::string_view lead =
      context.before.substr(0, label.empty() ? reach : offset(label[0], context.before));
  if (is_hedged(context.before, context.after) || introduces_a_quotation(lead)) {
    return mention;
  }
  const bool is_firm = !is_word || is_firm_word(context, prose.substr(end));
  if (stated) {
    mention.suffices = is_firm;
    const bool is_final = mention.suffices && label.size() > 1 && !label[1].empty();
    mention.kind = is_final ? Mention::Kind::final : Mention::Kind::statement;
    mention.may_be_of_a_part = !is_final && is_under_a_heading(lead, is_word);
  } else if (
      is_word ? opens_with_a_word(context, prose.substr(end))
              : is_alone_under_a_label(context, at)) {
    mention.kind = Mention::Kind::opening;
  } else if (scale_ && scale_end.occurs_in(context.before)) {
    return mention.value == scale_->highest ? std::nullopt : std::optional<Mention>({NAN, at});
  }
  return mention;
}

std::vector<double> Reader::in_object(const rd::Record& fields) const {
  static const Pattern overall(
      R"(\A (?: final | overall | verdict \z | total . (?: score | rating ) ))");
  std::vector<double> values;
  for (const std::string& key : keys_) {
    if (fields.find(key) != nullptr) {
      values.push_back(read_field(fields[key], key));
    }
  }
  if (const rd::Value& own = fields[dimension_]; values.empty()) {
    values = own.kind() == RD_RECORD ? in_object(own.record())
                                     : std::vector{read_field(own, dimension_)};
  }
  for (const auto& [key, field] : fields) {
    if (overall.occurs_in(key) && !std::isnan(value_of(field))) {
      values.push_back(value_of(field));
    }
  }
  return values;
}

double Reader::read_field(const rd::Value& field, const std::string& key) const {
  const double value = value_of(field);
  if (std::isnan(value)) {
    throw unreadable(
        fmt::format(
            "the reply's \"{}\" is not {}", key, scale_ ? "a number" : "a possible answer"));
  }
  return on_scale(value);
}

double Reader::value_of(const rd::Value& field) const {
  if (field.is_number() && field.kind() != RD_BOOL && scale_) {
    return field.number();
  }
  const std::string text = undecorated(
      field.kind() == RD_BOOL ? (field.boolean() ? "true" : "false")
      : field.is_number()     ? fmt::format("{}", field.number())
                              : remarks(field));
  const Pattern::Groups match = value_.find(text);
  return field.kind() != RD_LIST && !match.empty() && match[0] == trim(text) ? value_of(match)
                                                                             : NAN;
}

double Reader::value_of(const Pattern::Groups& match) const {
  if (match[1].empty()) {
    const bool same_scale = match[3].empty() || (scale_ && to_number(match[3]) == scale_->highest);
    return same_scale ? to_number(match[2]) : NAN;
  }
  const auto is_meant = [&](const auto& word) {
    return rd::lower_case(trim(undecorated(word.first))) == rd::lower_case(match[1]);
  };
  // Markup may be all that tells two words apart.
  return std::ranges::count_if(words_, is_meant) == 1
             ? std::ranges::find_if(words_, is_meant)->second
             : NAN;
}

double Reader::on_scale(double value) const {
  if (std::isnan(value)) {
    throw unreadable(
        scale_ ? "the score is not one plain number on the scale" : "the answer is in doubt");
  }
  if (scale_ && !scale_->holds(value)) {
    throw unreadable(
        fmt::format("the score {} is not from {} to {}", value, scale_->lowest, scale_->highest));
  }
  return value;
}

/// A scale that the reply names must be the one asked for, and its ends are then no scores.
void Reader::check_and_blank_scales(std::string& prose) const {
  static const Pattern named = expand(R"((?|
      (?: \b scale \h+ (?: of | from ) | %STARTS \K scale ) \h+ %RANGE (%NUMBER)
    | (?: ^ | [.!] \h ) \K out\ of \h+ () (%NUMBER) (?= \h* [,:] )
    | (?<! [\w.] ) (?| %RANGE (%NUMBER) | () (%NUMBER | %SPELLED) [-\h] (?: point | star )s? )
      \h+ (?: rating \h+ )? scale
    | \b (?: on | using ) \h+ an? \h+ (?| range \h+ (?: of | from ) \h+ %RANGE (%NUMBER)
      | (?| %RANGE (%NUMBER) | () (%NUMBER | %SPELLED) [-\h] point ) \h+ (?: range | basis ) )
    | (?: ^ | [.!] \h ) \K (?: using | from ) \h+ %RANGE (%NUMBER) (?= \h* [,.:] )
    | \b (?: scale | out\ of | max (?:imum)? (?: \h score )? ) \h* : \h* %RANGE? (%NUMBER)
      (?= \h* (?: [,)] | $ ) )
    | %LABEL \h* \K \( \h* (?: %RANGE | out\ of \h+ ) (%NUMBER) \h* \)
    | 满分 (?: 为 | 是 | : )? \h* () (%NUMBER)
    | (?<! [\w.] ) () (%NUMBER | %SPELLED) 分制 ))");
  for (const Pattern::Groups& match :
       scale_ ? named.find_all(prose) : std::vector<Pattern::Groups>()) {
    if (scale_ && (to_number(match[2]) != scale_->highest ||
                   (!match[1].empty() && to_number(match[1]) != scale_->lowest))) {
      throw unreadable(
          fmt::format("the reply's scale is not from {} to {}", scale_->lowest, scale_->highest));
    }
    overwrite(prose, offset(match[0], prose), match[0].size(), ' ');
  }
}

}  // namespace prompted
