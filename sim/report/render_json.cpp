#include "sim/report/render.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

/// Indented, with each row of a table on one line.
class JsonWriter {
public:
    std::string render(const Report& report) && {
        write_object(report);
        out_ += '\n';
        return std::move(out_);
    }

private:
    void write_object(const Report& report) {
        open('{');
        for (const Section& section : report.sections)
            std::visit([this](const auto& part) { write_members(part); }, section);
        if (!report.notes.empty()) {
            write_key("notes");
            open('[');
            for (const std::string& note : report.notes) {
                start_line();
                write_string(note);
            }
            close(']');
        }
        close('}');
    }

    void write_members(const Chart& /*display only*/) {}
    void write_members(const Paragraphs& /*display only*/) {}

    void write_members(const FieldGroup& group) {
        if (!group.key.empty()) {
            write_key(group.key);
            open('{');
        }
        for (const Field& field : group.fields) {
            if (field.key.empty()) continue;
            write_key(field.key);
            write_value(field.value);
        }
        if (!group.key.empty()) close('}');
    }

    void write_members(const Table& table) {
        if (table.key.empty()) return;
        write_key(table.key);
        open('[');
        for (std::size_t row = 0; row < table.row_count; ++row) {
            start_line();
            write_inline_row(table, row);
        }
        close(']');
    }

    void write_members(const Nested& nested) {
        write_key(nested.key);
        if (!nested.is_list) return write_object(nested.reports.at(0));
        open('[');
        for (const Report& report : nested.reports) {
            start_line();
            write_object(report);
        }
        close(']');
    }

    void write_inline_row(const Table& table, std::size_t row) {
        out_ += '{';
        for (const Column& column : table.columns) {
            if (column.key.empty()) continue;
            write_separator();
            write_string(column.key);
            out_ += ": ";
            write_value(column.cell(row));
        }
        out_ += '}';
    }

    template <class Element>
    void write_inline_array(std::size_t size, Element element) {
        out_ += '[';
        for (std::size_t index = 0; index < size; ++index) {
            write_separator();
            element(index);
        }
        out_ += ']';
    }

    void write_value(const Value& cell) {
        const Value::Content& content = cell.content();
        if (const auto* text = std::get_if<std::string>(&content)) {
            write_string(*text);
        } else if (const auto* sizes = std::get_if<Value::Dimensions>(&content)) {
            write_inline_array(sizes->size(), [&](std::size_t axis) { append_plain(out_, (*sizes)[axis]); });
        } else if (const auto* rows = std::get_if<Value::Rows>(&content)) {
            write_inline_array((*rows)->row_count, [&](std::size_t row) { write_inline_row(**rows, row); });
        } else if (cell.number() || std::holds_alternative<bool>(content)) {
            append_plain(out_, cell);
        } else {
            out_ += "null";
        }
    }

    void write_string(const std::string& text) { out_ += quote_json_string(text); }

    [[nodiscard]] bool is_container_empty() const { return out_.back() == '{' || out_.back() == '['; }

    void write_separator() {
        if (!is_container_empty()) out_ += ", ";
    }

    void start_line() { out_.append(is_container_empty() ? "\n" : ",\n").append(2 * depth_, ' '); }

    void write_key(const std::string& key) {
        start_line();
        write_string(key);
        out_ += ": ";
    }

    void open(char bracket) {
        out_ += bracket;
        ++depth_;
    }

    void close(char bracket) {
        --depth_;
        if (!is_container_empty()) out_.append("\n").append(2 * depth_, ' ');
        out_ += bracket;
    }

    std::string out_;
    std::size_t depth_ = 0;
};

}  // namespace

std::string render_json(const Report& report) { return JsonWriter().render(report); }

}  // namespace layersim
