// Files that a release wrote must open whole in every later one.
#include <doctest/doctest.h>

#include "tests/sim/scenarios.hpp"

namespace layersim {

TEST_CASE("network files of 0.1.0 describe the networks that they were saved from") {
    const Totals cnn = predict_settings("net=tests/fixtures/0.1.0/squeezenet.json,gpu=v100").total;
    CHECK(cnn.parameters == 1'235'496);
    CHECK(cnn.time_us == doctest::Approx(predict_settings("net=squeezenet1_1,gpu=v100").total.time_us));

    const Totals transformer = predict_settings("net=tests/fixtures/0.1.0/gemma.json,gpu=a100").total;
    CHECK(transformer.parameters == 2'614'341'888);
    CHECK(transformer.flops == doctest::Approx(1'346'975'420'928).epsilon(0.01));
}

TEST_CASE("a GPU file of 0.1.0 predicts like the built-in GPU that it was copied from") {
    const auto predict_us = [](const std::string& gpu) {
        return predict_settings("net=resnet50,batch=32,mode=training,data-parallel=4,gpu=" + gpu).total.time_us;
    };
    // The built-in GPU also has fitted factors of its own.
    CHECK(predict_us("tests/fixtures/0.1.0/card-pcie.toml") ==
          doctest::Approx(predict_us("a100-80gb-pcie")).epsilon(0.1));
}

}  // namespace layersim
