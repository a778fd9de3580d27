#include <algorithm>
#include <map>

#include "calibration/profiles/cells.hpp"
#include "calibration/profiles/tables.hpp"
#include "sim/support/format.hpp"

namespace layersim {
namespace {

using Column = std::optional<std::size_t>;

/// The columns that start with "layer_" or with "kernel_" and describe the GPU's work.
struct MetricColumns {
    std::optional<CsvReader::TimeColumn> time;
    Column flops;
    Column read_bytes;
    Column write_bytes;
    Column occupancy;

    MetricColumns(const CsvReader& csv, const std::string& prefix, std::string_view time_stem)
        : time(csv.find_time_column(time_stem)),
          flops(csv.column(prefix + "flops")),
          read_bytes(csv.column(prefix + "dram_read_bytes")),
          write_bytes(csv.column(prefix + "dram_write_bytes")),
          occupancy(csv.column(prefix + "achieved_occupancy")) {}
};

/// `shift` is the number of columns by which the cells are left of their headers.
Counters read_counters(const CsvReader& csv, const MetricColumns& columns, std::size_t shift) {
    const auto amount = [&](Column column) {
        return column && *column >= shift ? read_amount_cell(csv, *column - shift) : std::nullopt;
    };
    Counters counters{.flops = amount(columns.flops),
                      .dram_read_bytes = amount(columns.read_bytes),
                      .dram_write_bytes = amount(columns.write_bytes),
                      .occupancy = amount(columns.occupancy)};
    if (counters.dram_read_bytes && counters.dram_write_bytes) {
        counters.dram_bytes = *counters.dram_read_bytes + *counters.dram_write_bytes;
    }
    if (counters.occupancy) *counters.occupancy /= 100;
    return counters;
}

/// The profiler writes 0 for what it did not measure, so a column of zeros is missing.
template <class Item>
void clear_unmeasured_columns(std::vector<Item>& items, std::optional<double> Item::* time_us) {
    const auto has_time = [&](const Item& item) { return item.*time_us > 0; };
    const auto has_counters = [](const Item& item) { return item.counters.flops > 0 || item.counters.dram_bytes > 0; };
    const bool has_any_time = std::ranges::any_of(items, has_time);
    const bool has_any_counters = std::ranges::any_of(items, has_counters);
    for (Item& item : items) {
        if (!has_any_time) item.*time_us = std::nullopt;
        if (!has_any_counters) item.counters = {};
    }
}

class MlModelScopeReader {
public:
    explicit MlModelScopeReader(CsvReader& csv) : csv_(csv) {}

    Profile read() {
        if (!duration_ && !layer_metrics_.time) {
            csv_.fail("the duration has no unit; name its column 'layer_duration (us)'");
        }
        while (csv_.next()) {
            if (is_data_row()) read_row();
        }
        Profile profile{.format = ProfileFormat::mlmodelscope, .resolution_us = 1, .is_partial = is_partial_};
        for (auto& [index, layer] : layers_) add_layer(std::move(layer), profile);
        clear_unmeasured_columns(profile.rows, &ProfileRow::gpu_us);
        clear_unmeasured_columns(profile.kernels, &MeasuredKernel::time_us);
        const auto is_mxnet = [](const ProfileRow& row) { return is_same_name(row.type, "Convolution"); };
        if (std::ranges::any_of(profile.rows, is_mxnet)) profile.framework = "mxnet";
        return profile;
    }

private:
    struct Layer {
        ProfileRow row;
        std::vector<MeasuredKernel> kernels;
    };

    /// Pasted text includes a second, shorter header and the page's footer.
    bool is_data_row() {
        const std::string first = to_lower(csv_.cell(0));
        if (first.starts_with("showing ")) parse_footer(first);
        const auto cells = csv_.cells();
        const auto filled_count = std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
        const std::string_view index = csv_.cell(index_);
        if (!starts_with_digit(index) && (filled_count <= 2 || is_same_name(index, csv_.columns()[index_].raw_name))) {
            return false;
        }
        const auto width =
            std::ranges::find_if_not(cells.rbegin(), cells.rend(), &std::string::empty).base() - cells.begin();
        if (width_ == 0) width_ = width;
        if (width < width_) csv_.fail("the row is shorter than the first; if the file is truncated, copy it again");
        return true;
    }

    /// "showing 1 to 100 of 426 entries"
    void parse_footer(std::string_view footer) {
        const std::size_t to = footer.find(" to ");
        const std::size_t of = footer.find(" of ", to);
        if (of == std::string_view::npos || of < to + 4) return;
        const std::string last(footer.substr(to + 4, of - to - 4));
        is_partial_ = footer != format_text("showing 1 to {0} of {0} entries", last);
    }

    void read_row() {
        const std::optional<double> index = read_amount_cell(csv_, index_);
        if (!index) csv_.fail("the row has no layer_index; fill it in");
        const auto [entry, is_new] = layers_.try_emplace(index.value_or(0));
        Layer& layer = entry->second;
        if (!is_new && !kernel_name_) {
            csv_.fail(format_text("layer_index {} occurs twice; keep one table in a file", entry->first));
        }
        if (is_new) {
            layer.row = {.name = std::string(csv_.cell(name_)),
                         .type = std::string(type_ ? csv_.cell(*type_) : ""),
                         .input_shape = read_shape_cell(csv_, shape_),
                         .counters = read_counters(csv_, layer_metrics_, 0)};
            if (duration_) layer.row.host_us = read_time_cell_us(csv_, *duration_);
            if (layer_metrics_.time) layer.row.gpu_us = read_time_cell_us(csv_, *layer_metrics_.time);
        }
        if (kernel_name_) layer.kernels.push_back(read_kernel(*kernel_name_));
    }

    MeasuredKernel read_kernel(std::size_t name_column) {
        // Copying can drop the empty allocator cell, which shifts a number into the kernel name's column.
        const std::string_view name_cell = csv_.cell(name_column);
        const bool is_shifted =
            name_column > 0 && name_cell.find_first_not_of("0123456789.,eE+- ") == std::string_view::npos;
        const std::size_t shift = is_shifted ? 1 : 0;
        MeasuredKernel kernel{.name = std::string(csv_.cell(name_column - shift)),
                              .counters = read_counters(csv_, kernel_metrics_, shift)};
        if (const auto time = kernel_metrics_.time; time && time->index >= shift) {
            kernel.time_us = read_amount_cell(csv_, time->index - shift).value_or(0) * time->us_per_unit;
        }
        return kernel;
    }

    static void add_layer(Layer layer, Profile& profile) {
        CounterSum counters;
        double kernel_us = 0;
        for (MeasuredKernel& kernel : layer.kernels) {
            counters.add(kernel.counters, kernel.time_us.value_or(0));
            kernel_us += kernel.time_us.value_or(0);
            kernel.row = static_cast<int>(profile.rows.size());
            profile.kernels.push_back(std::move(kernel));
        }
        if (!layer.kernels.empty()) {
            layer.row.gpu_us = kernel_us;
            layer.row.counters = counters.total();
        }
        profile.rows.push_back(std::move(layer.row));
    }

    CsvReader& csv_;
    std::size_t index_ = csv_.column("layer_index").value_or(0);
    std::size_t name_ = csv_.column("layer_name").value_or(0);
    Column type_ = csv_.column("layer_type");
    Column shape_ = csv_.column("layer_shape");
    Column kernel_name_ = csv_.column("kernel_name");
    std::optional<CsvReader::TimeColumn> duration_ = csv_.find_time_column("layer_duration");
    MetricColumns layer_metrics_{csv_, "layer_", "layer_gpu_duration"};
    MetricColumns kernel_metrics_{csv_, "kernel_", "kernel_duration"};
    std::map<double, Layer> layers_;  ///< By index: the page can be sorted by any column.
    std::ptrdiff_t width_ = 0;
    bool is_partial_ = false;
};

}  // namespace

std::optional<Profile> read_mlmodelscope(std::string_view text, const std::string& path) {
    auto csv = CsvReader::open(text, path, [](CsvReader::Columns columns) {
        const auto is_duration = [](const CsvColumn& column) {
            return column.name.starts_with("layer_duration") || column.name.starts_with("layer_gpu_duration");
        };
        return CsvReader::find(columns, "layer_index") && CsvReader::find(columns, "layer_name") &&
               std::ranges::any_of(columns, is_duration);
    });
    if (!csv) return std::nullopt;
    return MlModelScopeReader(*csv).read();
}

}  // namespace layersim
