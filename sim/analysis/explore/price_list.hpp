#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layersim {

/// The price of one GPU-hour, by GPU.
class PriceList {
public:
    PriceList() = default;
    /// Each list is "v100=3.06,t4=0.53", or "3.06" for every GPU. Throws a UsageError for any other text.
    explicit PriceList(const std::vector<std::string>& lists);

    [[nodiscard]] bool empty() const { return price_by_id_.empty() && !default_price_; }
    /// `gpu` is a name or a file, as --gpu takes it.
    std::optional<double> find_price(const std::string& gpu);

private:
    void add_price(std::string_view item, bool is_only_item);

    std::map<std::string, double> price_by_id_;
    std::map<std::string, std::optional<double>> cached_price_by_name_;
    std::optional<double> default_price_;
};

}  // namespace layersim
