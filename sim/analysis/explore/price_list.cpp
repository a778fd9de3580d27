#include "sim/analysis/explore/price_list.hpp"

#include "hardware/gpu_file.hpp"
#include "sim/scenario/quantity.hpp"
#include "sim/support/error.hpp"

namespace layersim {

PriceList::PriceList(const std::vector<std::string>& lists) {
    for (const std::string& list : lists) {
        const auto items = split_string(list, ",");
        for (const std::string_view item : items) add_price(item, items.size() == 1);
    }
}

std::optional<double> PriceList::find_price(const std::string& gpu) {
    const auto [cached, is_new] = cached_price_by_name_.try_emplace(gpu, default_price_);
    if (is_new && !gpu.empty()) {
        const auto found = price_by_id_.find(load_gpu(gpu).id);
        if (found != price_by_id_.end()) cached->second = found->second;
    }
    return cached->second;
}

void PriceList::add_price(std::string_view item, bool is_only_item) {
    const auto equals = item.rfind('=');
    if (equals != std::string_view::npos) {
        const std::string id = load_gpu(std::string(item.substr(0, equals))).id;
        price_by_id_[id] = parse_nonnegative_number("price", item.substr(equals + 1));
    } else if (is_only_item) {
        default_price_ = parse_nonnegative_number("price", item);
    } else {
        throw UsageError("each price in a list must be GPU=PRICE with a decimal point, as in t4=0.53, not '{}'",
                         make_excerpt(item));
    }
}

}  // namespace layersim
