#include "sim/python/reports.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>

#include "sim/report/render.hpp"

namespace layersim {
namespace {

namespace py = pybind11;

py::object convert_text(const std::string& text) {
    return py::reinterpret_steal<py::object>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// The keys that `section` contributes to the report's JSON object.
std::vector<std::string> get_section_keys(const Section& section) {
    std::vector<std::string> keys;
    std::visit(
        [&](const auto& content) {
            if constexpr (requires { content.key; }) keys.push_back(content.key);
        },
        section);
    if (const auto* facts = std::get_if<FieldGroup>(&section); facts != nullptr && facts->key.empty()) {
        for (const Field& fact : facts->fields) keys.push_back(fact.key);
    }
    std::erase(keys, "");
    return keys;
}

/// Converts a report directly to Python objects. Parsing its JSON would cost several times the prediction.
class ReportConverter {
public:
    /// Converts only the section that has `key`.
    py::object convert_member(const Report& report, const std::string& key) const {
        for (const Section& section : report.sections) {
            if (std::ranges::count(get_section_keys(section), key) == 0) continue;
            py::object members = record_type_();
            add_members(members, section);
            return members[py::str(key)];
        }
        throw py::key_error(key);
    }

    py::object convert_table(const Table& table) const {
        std::vector<py::object> keys;
        keys.reserve(table.columns.size());
        for (const Column& column : table.columns) {
            keys.push_back(py::reinterpret_steal<py::object>(PyUnicode_InternFromString(column.key.c_str())));
        }
        auto rows = table_type_().cast<py::list>();
        for (std::size_t index = 0; index < table.row_count; ++index) {
            const py::object row = record_type_();
            for (std::size_t column = 0; column < keys.size(); ++column) {
                if (table.columns[column].key.empty()) continue;
                row[keys[column]] = convert_value(table.columns[column].cell(index));
            }
            rows.append(row);
        }
        return rows;
    }

private:
    py::object convert_value(const Value& value) const {
        constexpr double kMaxExactInteger = 0x1p53;
        const Value::Content& content = value.content();
        if (const auto* text = std::get_if<std::string>(&content)) return convert_text(*text);
        if (const auto* flag = std::get_if<bool>(&content)) return py::bool_(*flag);
        if (const auto* count = std::get_if<std::int64_t>(&content)) return py::int_(*count);
        if (const auto* sizes = std::get_if<Value::Dimensions>(&content)) return py::cast(*sizes);
        if (const auto* rows = std::get_if<Value::Rows>(&content)) return convert_table(**rows);
        const std::optional<double> number = value.number();
        if (!number) return py::none();
        if (*number != std::trunc(*number) || std::abs(*number) > kMaxExactInteger) return py::float_(*number);
        return py::int_(static_cast<std::int64_t>(*number));
    }

    py::object convert_report(const Report& report) const {
        py::object record = record_type_();
        for (const Section& section : report.sections) add_members(record, section);
        if (!report.notes.empty()) record["notes"] = report.notes;
        return record;
    }

    void add_members(py::object& record, const Section& section) const {
        if (const auto* facts = std::get_if<FieldGroup>(&section)) {
            const py::object parent = facts->key.empty() ? record : record_type_();
            for (const Field& fact : facts->fields) {
                if (!fact.key.empty()) parent[convert_text(fact.key)] = convert_value(fact.value);
            }
            if (!facts->key.empty()) record[convert_text(facts->key)] = parent;
        } else if (const auto* table = std::get_if<Table>(&section)) {
            if (!table->key.empty()) record[convert_text(table->key)] = convert_table(*table);
        } else if (const auto* nested = std::get_if<Nested>(&section)) {
            py::list reports;
            for (const Report& report : nested->reports) reports.append(convert_report(report));
            record[convert_text(nested->key)] = nested->is_list ? table_type_(reports) : py::object(reports[0]);
        }
    }

    py::module_ records_ = py::module_::import("layersim._records");
    py::object record_type_ = records_.attr("Record");
    py::object table_type_ = records_.attr("Table");
};

std::vector<std::string> get_report_keys(const Report& report) {
    std::vector<std::string> keys;
    for (const Section& section : report.sections) {
        std::ranges::move(get_section_keys(section), std::back_inserter(keys));
    }
    return keys;
}

}  // namespace

void bind_reports(py::module_& module) {
    py::class_<Report>(module, "Report")
        .def_readonly("notes", &Report::notes)
        .def_property_readonly("keys", &get_report_keys)
        .def("convert_member",
             [](const Report& report, const std::string& key) { return ReportConverter().convert_member(report, key); })
        .def("convert_main_table",
             [](const Report& report) { return ReportConverter().convert_table(get_main_table(report)); })
        .def("render_json", &render_json)
        .def("render_csv", &render_csv)
        .def("render_html", &render_html)
        .def("render_text",
             [](const Report& report, std::size_t rows) { return render_text(report, {.max_rows = rows}); });
}

}  // namespace layersim
