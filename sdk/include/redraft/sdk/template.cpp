#include <inja/inja.hpp>
#include <redraft/cxx/json.hpp>
#include <redraft/cxx/suggest.hpp>
#include <redraft/sdk/template.hpp>

namespace rd {

namespace {

/// Finds the variables that a template reads and does not set itself.
class FreeVariables : public inja::NodeVisitor {
 public:
  std::set<std::string> names;
  std::vector<std::pair<inja::ExpressionListNode*, std::string>> printed;  ///< As in `{{ name }}`.

  void visit(const inja::DataNode& node) override {
    if (const std::string name = first_part(node.name); !bound_.contains(name)) {
      names.insert(name);
    }
  }

  void visit(const inja::BlockNode& node) override {
    for (const auto& child : node.nodes) {
      child->accept(*this);
      auto* print = dynamic_cast<inja::ExpressionListNode*>(child.get());
      const auto* data =
          print != nullptr ? dynamic_cast<inja::DataNode*>(print->root.get()) : nullptr;
      if (data != nullptr && names.contains(data->name) && !bound_.contains(data->name)) {
        printed.emplace_back(print, data->name);
      }
    }
  }

  void visit(const inja::FunctionNode& node) override {
    for (const auto& argument : node.arguments) {
      argument->accept(*this);
    }
  }

  void visit(const inja::ExpressionListNode& node) override {
    if (node.root) {
      node.root->accept(*this);
    }
  }

  void visit(const inja::ForArrayStatementNode& node) override { visit_loop(node, {node.value}); }

  void visit(const inja::ForObjectStatementNode& node) override {
    visit_loop(node, {node.key, node.value});
  }

  void visit(const inja::IfStatementNode& node) override {
    visit(node.condition);
    visit(node.true_statement);
    visit(node.false_statement);
  }

  void visit(const inja::SetStatementNode& node) override {
    visit(node.expression);
    bound_.insert(first_part(node.key));
  }

  void visit(const inja::BlockStatementNode& node) override { visit(node.block); }
  void visit(const inja::TextNode& /*node*/) override {}
  void visit(const inja::ExpressionNode& /*node*/) override {}
  void visit(const inja::LiteralNode& /*node*/) override {}
  void visit(const inja::StatementNode& /*node*/) override {}
  void visit(const inja::ForStatementNode& /*node*/) override {}
  void visit(const inja::IncludeStatementNode& /*node*/) override {}
  void visit(const inja::ExtendsStatementNode& /*node*/) override {}

 private:
  static std::string first_part(const std::string& name) { return name.substr(0, name.find('.')); }

  void visit_loop(const inja::ForStatementNode& node, std::set<std::string> variables) {
    visit(node.condition);
    variables.insert("loop");
    bound_.merge(variables);
    visit(node.body);
  }

  std::set<std::string> bound_;
};

std::string describe(const inja::InjaError& error) {
  return "line " + std::to_string(error.location.line) + ", column " +
         std::to_string(error.location.column) + " of the template: " + error.message;
}

}  // namespace

struct Template::Parsed {
  Parsed(const std::string& option, std::string_view source) {
    // By default "##" starts a statement, and in a prompt it is a Markdown heading.
    environment.set_line_statement("\x01");
    environment.set_search_included_templates_in_files(false);
    environment.set_include_callback([option](const auto&, const auto& name) -> inja::Template {
      throw bad_option(option, "a template cannot include a file; paste in the text of " + name);
    });
    try {
      tree = environment.parse(source);
    } catch (const inja::InjaError& error) {
      throw bad_option(option, describe(error));
    } catch (const inja::json::exception& error) {
      throw bad_option(option, std::string("the template has a bad literal: ") + error.what());
    }
  }

  inja::Environment environment;
  inja::Template tree;
};

Template::Template(
    const std::string& option,
    std::string_view source,
    std::vector<std::string> known,
    const Value& declared)
    : parsed_(std::make_shared<Parsed>(option, source)) {
  if (!declared.is_null()) {
    for (const Value& name : declared.list()) {
      known.push_back(name.text());
    }
  }
  FreeVariables free;
  free.visit(parsed_->tree.root);
  variables_ = std::move(free.names);
  for (const auto& [print, name] : free.printed) {
    print->root = std::make_shared<inja::DataNode>("@printed." + name, print->root->pos);
    printed_.insert(name);
  }
  for (const std::string& name : variables_) {
    if (std::ranges::find(known, name) == known.end()) {
      throw bad_option(
          option,
          "the template reads the unknown variable '" + name +
              "' (if a node binds it, list it in the option 'variables')" +
              did_you_mean(name, known));
    }
  }
}

std::string Template::render(const Record& values) const {
  inja::json data = inja::json::object();
  for (const std::string& name : variables_) {
    const Value* value = values.find(name);
    if (value == nullptr) {
      throw Error(RD_FATAL, "the template reads '" + name + "'; bind it in the node's 'in'");
    }
    data[name] = value_to_json(*value);
  }
  for (const std::string& name : printed_) {
    const Value& spelling = values["as_written"][name];
    data["@printed"][name] =
        spelling.is_null() ? inja::json(data[name]) : inja::json(spelling.text());
  }
  try {
    return parsed_->environment.render(parsed_->tree, data);
  } catch (const inja::InjaError& error) {
    throw bad_input(describe(error));
  } catch (const inja::json::exception& error) {
    throw bad_input(std::string("the template cannot use this input: ") + error.what());
  }
}

}  // namespace rd
