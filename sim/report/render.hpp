#pragma once

#include <cstddef>
#include <string>

#include "sim/report/report.hpp"

// The output formats of a report.

namespace layersim {

struct TextStyle {
    static constexpr std::size_t kMaxWidth = 120;

    std::size_t width = kMaxWidth;
    bool color = false;
    std::size_t max_rows = 0;           ///< Longer tables are truncated; 0 shows every row.
    bool is_default_row_limit = false;  ///< `max_rows` is a default, and not the value of --top.
};

/// For a terminal. The notes are left to the caller, as they belong on standard error.
std::string render_text(const Report& report, const TextStyle& style = {});

/// The table that `render_csv` prints. Throws a UsageError where there is none.
const Table& get_main_table(const Report& report);

/// The report's main table. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string render_csv(const Report& report);

std::string render_json(const Report& report);

/// One page that needs no network.
std::string render_html(const Report& report);

}  // namespace layersim
