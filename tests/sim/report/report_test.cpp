#include <doctest/doctest.h>

#include <limits>
#include <random>

#include "sim/report/render.hpp"
#include "sim/support/text.hpp"
#include "sim/support/utf8.hpp"

namespace layersim {
namespace {

struct Sample {
    std::string name;
    double time_us;
};

Report make_report(std::vector<Sample> parts) {
    Report report{.title = "Parts", .notes = {"A note."}};
    report.add(
        FieldGroup{.key = "total",
                   .fields = {{"time_us", "Time", Unit::time_us, 4000.0, "in all"}, {.key = "fits", .value = true}}});
    return report.add(TableBuilder("parts", "Each", std::move(parts))
                          .add("name", "Name", Unit::text, &Sample::name)
                          .add("time_us", "Time", Unit::time_us, &Sample::time_us)
                          .show_bar()
                          .rank_rows()
                          .add("shape", "", Unit::text, [](const Sample&) { return Value::Dimensions{2, 3}; })
                          .add("", "Kind", Unit::text, [](const Sample&) { return "part"; })
                          .mark_optional()
                          .build());
}

TEST_CASE("numbers have three digits and a unit") {
    CHECK(format_value(6490.0, Unit::time_us) == "6.49 ms");
    CHECK(format_value(999.7, Unit::time_us) == "1.00 ms");
    CHECK(format_value(9.996, Unit::time_us) == "10.0 µs");
    CHECK(format_value(-120.0, Unit::time_change_us) == "-120 µs");
    CHECK(format_value(1536.0, Unit::bytes) == "1.50 KiB");
    CHECK(format_value(12.0, Unit::bytes) == "12 B");
    CHECK(format_value(5666275328.0, Unit::flops) == "5.67 GFLOP");
    CHECK(format_value(7978856, Unit::count) == "7,978,856");
    CHECK(format_value(0.125, Unit::percent_change) == "+12.5%");
    CHECK(format_value(-1e-9, Unit::percent_change) == "0.0%");
    CHECK(format_value(std::numeric_limits<double>::quiet_NaN(), Unit::percent).empty());
}

TEST_CASE("keys select the data formats, and labels the display formats") {
    const Report report = make_report({{"a", 1000}, {"b", 3000}});
    CHECK(render_csv(report) == "name,time_us,shape\na,1000,2x3\nb,3000,2x3\n");
    CHECK(render_json(report) == R"({
  "total": {
    "time_us": 4000,
    "fits": true
  },
  "parts": [
    {"name": "a", "time_us": 1000, "shape": [2, 3]},
    {"name": "b", "time_us": 3000, "shape": [2, 3]}
  ],
  "notes": [
    "A note."
  ]
}
)");
    CHECK(render_text(report) == R"(Parts

  Time  4.00 ms  in all

Each
  Name     Time            Kind
  a     1.00 ms ███        part
  b     3.00 ms █████████  part
)");
}

TEST_CASE("a truncated table keeps its largest rows, and says so") {
    const std::string text = render_text(make_report({{"small", 1}, {"large", 9}, {"middle", 5}}), {.max_rows = 2});
    CHECK(!text.contains("small"));
    CHECK(text.find("large") < text.find("middle"));
    CHECK(text.contains("top 2 of 3"));
}

TEST_CASE("users' text stays text") {
    const Report report = make_report({{"=1+1", -2}, {"</script><b>", 0.5}, {"a,\"b\"\n", 1}, {"\x1b[2J\xff", 1}});
    CHECK(
        render_csv(report).starts_with("name,time_us,shape\n'=1+1,-2,2x3\n</script><b>,0.5,2x3\n\"a,\"\"b\"\"\n\",1,"));
    CHECK(render_json(report).find(R"("\u001b[2J")") != std::string::npos);
    CHECK(render_text(report).find('\x1b') == std::string::npos);
    CHECK(render_html(report).find("<td>&lt;/script&gt;&lt;b&gt;</td>") != std::string::npos);
}

TEST_CASE("CSV is valid UTF-8, and an invalid byte hides no formula") {
    CHECK(render_csv(make_report({{"卷积\xc3", 1}, {"\xff=A1", 2}})) == "name,time_us,shape\n卷积,1,2x3\n'=A1,2,2x3\n");
}

TEST_CASE("no line is wider than the terminal, whatever the names") {
    std::mt19937 random(1);
    for (int trial = 0; trial < 200; ++trial) {
        std::string name;
        for (std::size_t length = random() % 300; length > 0; --length) name += random() % 9 == 0 ? "é " : "x";
        Report report = make_report({{name, 1}, {"b", 3e9}});
        report.subtitle = name;
        report.add(Paragraphs{name, {name}}).add(FieldGroup{.fields = {{"", "Name", Unit::text, name, name}}});
        const std::size_t width = 60 + random() % 61;
        const std::string text = render_text(report, {.width = width});
        for (const std::string_view line : split_string(text, "\n")) REQUIRE(count_characters(line) <= width);
    }
}

}  // namespace
}  // namespace layersim
