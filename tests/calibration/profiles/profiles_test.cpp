#include <doctest/doctest.h>
#include <zlib.h>
#include <zstd.h>

#include <filesystem>
#include <format>
#include <fstream>
#include <numeric>
#include <random>

#include "calibration/profiles/busy_timeline.hpp"
#include "calibration/profiles/layer_kind.hpp"
#include "calibration/profiles/pytorch.hpp"
#include "calibration/profiles/read.hpp"
#include "sim/support/error.hpp"
#include "sim/support/files.hpp"
#include "tests/errors.hpp"

using namespace layersim;
using doctest::Approx;

namespace {

Profile parse(std::string_view text) { return parse_profile(text, "p"); }

void check_text_rejected(std::string_view text, std::string_view cause) {
    check_rejected([&] { parse(text); }, cause);
}

double sum_kernel_us(const Profile& profile) {
    return std::accumulate(profile.kernels.begin(), profile.kernels.end(), 0.0,
                           [](double sum, const MeasuredKernel& kernel) {
                               return sum + (kernel.is_transfer ? 0 : kernel.time_us.value_or(0));
                           });
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
        text.replace(at, from.size(), to);
    }
    return text;
}

std::string make_event(std::string_view category, std::string_view name, double start, double duration,
                       std::string_view args = "", std::string_view thread = "1") {
    return std::format(R"({{"ph": "X", "cat": "{}", "name": "{}", "tid": {}, "ts": {}, "dur": {}, "args": {{{}}}}},)",
                       category, name, thread, start, duration, args);
}

/// A linear layer whose kernel runs long after its launch, then a ReLU that another thread overlaps.
std::string make_step(int number, double gemm_us) {
    const double at = 1000.0 * number;
    const auto id = [&](int offset) { return std::format(R"("correlation": {}, "device": 1)", 10 * number + offset); };
    return make_event("kernel", "gemm", at + 1100, gemm_us, id(0)) +
           make_event("kernel", "clamp", at + 1400, 5, id(1)) +
           make_event("gpu_memset", "Memset", at + 1000, 7, id(2) + R"(, "bandwidth": inf)") +
           make_event("gpu_user_annotation", "ProfilerStep#1", at, 900) +
           make_event("user_annotation", std::format("ProfilerStep#{}", number), at, 900) +
           make_event("cpu_op", "aten::addmm", at + 10, 30) +
           make_event("cpu_op", "aten::linear", at + 10, 40,
                      R"("Input Dims": [[4, 8], [[2, 8], [3]], []], "Concrete Inputs": ["", "", "[1, \"]\"]"])") +
           make_event("cuda_runtime", "cudaMemsetAsync", at + 12, 2, id(2)) +
           make_event("cuda_runtime", "cudaLaunchKernel", at + 20, 5, id(0)) +
           make_event("cpu_op", "aten::relu", at + 60, 20, R"("Input Dims": [[4, 2]])") +
           make_event("cpu_op", "aten::pin_memory", at + 61, 10, "", "2") +
           make_event("cuda_driver", "cuLaunchKernel", at + 62, 5, id(1), "\"1\"");
}

/// A kernel, and its launch at the time `correlation`.
std::string make_launch(int correlation, double start_us, double duration_us, std::string_view stream = "7") {
    const std::string args = std::format(R"("correlation": {})", correlation);
    return make_event("cuda_runtime", "cudaLaunchKernel", correlation, 1, args) +
           make_event("kernel", "gemm", start_us, duration_us, args, stream);
}

std::string compress_zstd(std::string_view text) {
    std::string frame(ZSTD_compressBound(text.size()), '\0');
    frame.resize(ZSTD_compress(frame.data(), frame.size(), text.data(), text.size(), 1));
    return frame;
}

std::string make_trace(const std::string& events) {
    return R"({"traceEvents": [)" + events +
           R"({"ph": "M"}], "deviceProperties": [{"id": 0, "name": "Tesla T4"}, {"id": 1, "name": "NVIDIA L4"}]})";
}

const std::string kTrace = make_trace(make_event("kernel", "earlier", 990, 50, R"("correlation": 3, "device": 1)") +
                                      make_step(1, 290) + make_step(2, 100) + make_step(3, 103) + make_step(4, 100));

}  // namespace

TEST_CASE("a trace gives one typical step, without warm-up, transfers or kernels launched before it") {
    const Profile profile = parse(kTrace);
    CHECK(profile.gpu == "NVIDIA L4");
    CHECK(profile.steps == 4);
    CHECK(profile.wall_us == 900);
    CHECK(profile.uncalibratable_reason == std::nullopt);
    CHECK(sum_kernel_us(profile) == Approx(101 + 5));
    REQUIRE(profile.rows.size() == 2);
    CHECK(profile.rows[0].name == "aten::linear");
    CHECK(profile.rows[0].gpu_us == 101);
    CHECK(profile.rows[0].input_shape == AxisSizes{4, 8});
    CHECK(profile.rows[1].name == "aten::relu");
    REQUIRE(profile.events.size() == 4);
    CHECK(profile.events[1].parent == 0);
    CHECK(profile.events[0].launches);
    CHECK_FALSE(profile.events[3].launches);
    CHECK(profile.events[0].call->arguments[1].dims == std::vector<AxisSizes>{{2, 8}, {3}});
    CHECK(profile.events[0].call->arguments[2].value == "[1, \"]\"]");
    CHECK(profile.notes.at(0).starts_with("0.05 ms of kernels were launched before"));
}

TEST_CASE("a trace reads the same with legacy category names, in chunks of any size, and gzipped") {
    std::string old = replace_all(replace_all(kTrace, "cpu_op", "Operator"), "\"kernel\"", "\"Kernel\"");
    old = replace_all(replace_all(old, "cuda_runtime", "Runtime"), "Input Dims", "Input dims");
    CHECK(parse(old).rows[0].gpu_us == 101);
    CHECK(parse(old).framework == "pytorch@1.9");

    for (const std::size_t size : {1U, 2U, 7U, 100U, 1001U}) {
        TraceParser parser;
        for (std::size_t at = 0; at < kTrace.size(); at += size) parser.feed(std::string_view(kTrace).substr(at, size));
        const Profile profile = make_pytorch_profile(parser.finish());
        CHECK(sum_kernel_us(profile) == Approx(106));
        CHECK(profile.gpu == "NVIDIA L4");
    }

    const std::string path = std::filesystem::temp_directory_path() / std::format("layersim-trace-{}", getpid());
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, kTrace.data(), static_cast<unsigned>(kTrace.size()));
    gzclose(file);
    CHECK(sum_kernel_us(read_profile(path)) == Approx(106));
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 40);
    CHECK(capture_error([&] { read_profile(path); }).find("truncated") != std::string::npos);
    std::filesystem::remove(path);
}

TEST_CASE("a zstd trace reads like a plain one, across frames and chunks") {
    // Incompressible padding makes both the compressed and the decompressed text span several chunks.
    std::mt19937 random(1);
    std::string padding(3'000'000, ' ');
    for (char& character : padding) character = static_cast<char>('a' + random() % 26);
    const std::string text = replace_all(kTrace, R"({"ph": "M"})", R"({"ph": "M", "name": ")" + padding + "\"}");
    const std::string compressed = compress_zstd(text.substr(0, 100)) + compress_zstd(text.substr(100));
    const std::string path = std::filesystem::temp_directory_path() / std::format("layersim-trace-{}.zst", getpid());
    const auto read_bytes = [&](const std::string& bytes) {
        std::ofstream(path, std::ios::binary) << bytes;
        return read_profile(path);
    };
    CHECK(is_pytorch_trace(compressed));
    CHECK(sum_kernel_us(read_bytes(compressed)) == Approx(106));
    CHECK_THROWS_WITH_AS(read_bytes(compressed.substr(0, compressed.size() - 9)),
                         doctest::Contains("zstd file is truncated"), InputError);
    CHECK_THROWS_WITH_AS(read_bytes(compressed + "not a frame"), doctest::Contains("cannot decompress"), InputError);
    std::filesystem::remove(path);
}

TEST_CASE("idle time excludes kernels launched before the recording, and counts concurrent streams once") {
    const std::string marker = make_event("user_annotation", "ProfilerStep#1", 0, 1000);
    const std::string backlog = make_event("kernel", "earlier", 0, 400, R"("correlation": 1)");
    const std::string kernels = make_launch(11, 450, 300, "7") + make_launch(12, 650, 200, "8");
    const Profile marked = parse(make_trace(marker + backlog + kernels));
    CHECK(sum_kernel_us(marked) == 500);
    CHECK(marked.wall_us == 1000);
    CHECK(marked.idle_us == 50 + 150);

    // Without a marker, the step starts when the backlog ends.
    const Profile unmarked = parse(make_trace(backlog + kernels));
    CHECK(unmarked.wall_us == 850 - 400);
    CHECK(unmarked.idle_us == 50);

    const Profile nsys = parse("Start (us),Duration (us),CorrId,Name\n0,30,1,a\n10,10,2,b\n50,10,3,a\n");
    CHECK(nsys.wall_us == 60);
    CHECK(nsys.idle_us == 20);
}

TEST_CASE("idle time equals the count of uncovered microseconds") {
    std::mt19937 random(3);
    for (int iteration = 0; iteration < 200; ++iteration) {
        std::vector<TimeSpan> activities;
        std::vector<bool> is_busy(200);
        for (std::size_t count = random() % 12; count > 0; --count) {
            const std::size_t start = random() % 100;
            const std::size_t duration = random() % 20;
            activities.push_back({static_cast<double>(start), static_cast<double>(duration)});
            for (std::size_t offset = 0; offset < duration; ++offset) is_busy[start + offset] = true;
        }
        const auto start = static_cast<std::ptrdiff_t>(random() % 100);
        const auto duration = static_cast<std::ptrdiff_t>(random() % 100);
        const auto expected = std::count(is_busy.begin() + start, is_busy.begin() + start + duration, false);
        CHECK(BusyTimeline(activities).compute_idle_us({static_cast<double>(start), static_cast<double>(duration)}) ==
              expected);
    }
}

TEST_CASE("the kernels of one stream do not overlap") {
    const std::string successors = make_launch(12, 180, 100) + make_launch(13, 280, 100);
    const Profile corrupt = parse(make_trace(make_launch(11, 100, 9000) + successors));
    CHECK(corrupt.kernels.at(0).time_us == 80);
    CHECK(corrupt.notes.at(0).contains("overlaps"));

    const Profile early_launch = parse(make_trace(make_launch(11, 100, 110) + successors));
    CHECK(early_launch.kernels.at(0).time_us == 110);
    CHECK(early_launch.kernels.at(1).time_us == 70);

    CHECK(sum_kernel_us(parse(make_trace(make_launch(11, 100, 9000, "8") + successors))) == 9200);
}

TEST_CASE("a trace keeps its world size and each collective's group size") {
    const std::string events = make_event("cpu_op", "record_param_comms", 0, 5, R"("Group size": 4)") +
                               make_event("cpu_op", "record_param_comms", 9, 5, R"("Group size": 2)") +
                               make_launch(11, 100, 1);
    const Profile profile = parse(R"({"distributedInfo": {"world_size": 16}, )" + make_trace(events).substr(1));
    CHECK(profile.world_size == 16);
    CHECK(profile.events.at(0).call->group_size == 4);
    CHECK(profile.events.at(1).call->group_size == 2);
    CHECK(profile.events.at(1).own_kernel_us == 1);
}

TEST_CASE("a trace that cannot calibrate names the profiler's option") {
    const std::string launch = make_event("cuda_runtime", "launch", 1, 1, R"("correlation": 1)") +
                               make_event("kernel", "k", 5, 2, R"("correlation": 1)");
    const std::string op = make_event("cpu_op", "aten::relu", 0, 4);
    CHECK(parse(make_trace(op + launch)).uncalibratable_reason.value().find("record_shapes=True") != std::string::npos);
    CHECK(parse(make_trace(launch)).uncalibratable_reason.value().find("no operators") != std::string::npos);
    CHECK(parse(make_trace(op)).uncalibratable_reason.value().find("ProfilerActivity.CUDA") != std::string::npos);
}

TEST_CASE("an MLModelScope table reads alike as text, Markdown and CSV, in any order") {
    const std::string pasted =
        "Navigation :\n\nlayer_index\tlayer_name\tlayer_type\tlayer_duration (us)\tlayer_gpu_duration "
        "(us)\tlayer_flops\t"
        "layer_dram_read_bytes\tlayer_dram_write_bytes\tlayer_achieved_occupancy "
        "(%)\n\nlayer_index\tlayer_name\tlayer_type\n"
        "1\tb\tActivation\t20.5\t4.25\t100\t30\t20\t50.5\n0\ta\tConvolution\t900\t16.5\t8000\t100\t0\t12.5\n\nShowing "
        "1 to 2 of 2 entries\n";
    for (const std::string& text : {pasted, replace_all(pasted, "\t", " | "), replace_all(pasted, "\t", ","),
                                    replace_all(replace_all(replace_all(pasted, "\t", ";"), ".", ","), "\n", "\r\n")}) {
        const Profile profile = parse(text);
        REQUIRE(profile.rows.size() == 2);
        CHECK(profile.rows[0].name == "a");
        CHECK(profile.rows[1].gpu_us == 4.25);
        CHECK(profile.rows[1].host_us == 20.5);
        CHECK(profile.rows[1].counters.arithmetic_intensity() == 2);
        CHECK(profile.rows[0].counters.occupancy == 0.125);
        CHECK_FALSE(profile.is_partial);
    }
    CHECK(parse(replace_all(pasted, "of 2", "of 426")).is_partial);
    check_text_rejected(pasted.substr(0, pasted.find("8000")), "p:7: the row is shorter");
    check_text_rejected(replace_all(pasted, "16.5", "-1"), "a measured value must be");
}

TEST_CASE("the measured tables parse completely") {
    const auto table = [](const char* name) { return read_profile(std::format("calibration/tables/{}.txt", name)); };
    const auto total = [](const Profile& profile, std::optional<double> ProfileRow::* time) {
        double sum_us = 0;
        for (const ProfileRow& row : profile.rows) sum_us += (row.*time).value_or(0);
        return sum_us;
    };
    CHECK(total(table("densenet121-gpu-by-layer"), &ProfileRow::gpu_us) == Approx(6490).epsilon(0.002));
    CHECK(total(table("resnet152_v2-layers"), &ProfileRow::host_us) == Approx(1377e3).epsilon(0.001));
    CHECK(table("squeezenet1_1-layers").rows.size() == 66);

    const Profile resnext = table("resnext50-kernels");
    CHECK(resnext.rows.size() == 158);
    REQUIRE(resnext.kernels.size() == 803);
    CHECK(resnext.kernels[1].name == "volta_scudnn_128x64_relu_medium_nn_v1");
    CHECK_FALSE(resnext.has_gpu_times());
    CHECK_FALSE(resnext.kernels[1].counters.flops);

    const Profile caffe = table("resnet101-caffe");
    REQUIRE(caffe.rows.size() == 2 * 483);
    CHECK(caffe.rows[1].name == "conv1");
    CHECK(*caffe.rows[1].gpu_us == Approx(4300));
    CHECK(*caffe.rows[483 + 1].gpu_us == Approx(4600));
    CHECK(caffe.rows[483 + 1].backward);
}

TEST_CASE("a Caffe table can have a row on each line, and cannot end inside one") {
    CHECK(parse("Name,Direction,Min time (ms.):\n01: conv1,Forward,2.5\n").rows[0].gpu_us == 2500);
    const std::string cells = "| Name |\nDirection |\nMin time (ms.): |\n| 01: conv1 |\nforward |\n2.5 |\n";
    CHECK(parse(cells).rows[0].gpu_us == 2500);
    check_text_rejected(cells + "| 02: bn1 |\nforward |\n", "truncated");
    check_text_rejected(cells + "| 01: conv1 |\nbackward |\n3 |\n| 02: bn1 |\nbackward |\n1 |\n", "truncated");
    check_text_rejected(cells + "| 02: bn1 |\nsideways |\n1 |\n", "p:7:");
}

TEST_CASE("Nsight Systems: banners, old units and copies") {
    const Profile summary = parse(
        "Processing [a.sqlite]\nTime (%),Total Time (ns),Instances,Name\n60,6000,3,\"k<a, b>\"\n40,4000,1,other\n");
    CHECK(sum_kernel_us(summary) == Approx(10));
    CHECK(summary.kernels[0].launches == 3);
    const Profile trace = parse(
        "Start(sec),Duration(nsec),CorrId,Device,Name\n1.0,2000,1,Tesla T4 (0),k\n"
        "1.1,500,2,Tesla T4 (0),[CUDA memcpy HtoD]\n1.5,3000,3,Tesla T4 (0),k\n");
    CHECK(sum_kernel_us(trace) == Approx(5));
    CHECK(trace.kernels[0].launches == 2);
    CHECK(trace.gpu == "Tesla T4");
    CHECK(*trace.wall_us == Approx(500003));
}

TEST_CASE("Nsight Compute: both forms, their units, and a duration from cycles") {
    const Profile details = parse(
        "==PROF== Connected\nID,Kernel Name,Metric Name,Metric Unit,Metric Value\n"
        "0,k,Duration,usecond,\"1,200.5\"\n0,k,Memory Throughput,Gbyte/second,2\n0,k,Memory Throughput,%,61\n"
        "0,k,Achieved Occupancy,%,25\n1,k,Elapsed Cycles,cycle,\"3,000\"\n1,k,SM Frequency,cycle/nsecond,1.5\n");
    REQUIRE(details.kernels.size() == 2);
    CHECK(*details.kernels[0].counters.dram_bytes == Approx(2.401e6));
    CHECK(details.kernels[0].counters.occupancy == 0.25);
    CHECK(*details.kernels[1].time_us == Approx(2));
    const Profile raw = parse(
        "ID,Kernel Name,gpu__time_duration.sum,dram__bytes.sum,sm__sass_thread_inst_executed_op_ffma_pred_on.sum,"
        "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum,sm__sass_thread_inst_executed_op_fadd_pred_on.sum\n"
        ",,ns,Kbyte,inst,inst,inst\n0,k,4000,0.5,1000,1000,500\n");
    CHECK(*raw.kernels[0].time_us == Approx(4));
    CHECK(*raw.kernels[0].counters.arithmetic_intensity() == Approx(5));
}

TEST_CASE("Nsight tables read alike in either locale") {
    const auto read_duration_us = [](std::string_view unit, std::string_view duration, std::string_view occupancy) {
        return parse(std::format("ID,Kernel Name,CC,Metric Name,Metric Unit,Metric Value\n0,k,9.0,Duration,{},\"{}\"\n"
                                 "0,k,9.0,Achieved Occupancy,%,\"{}\"\n",
                                 unit, duration, occupancy))
            .kernels.at(0)
            .time_us.value();
    };
    CHECK(read_duration_us("ns", "123.456", "45,50") == Approx(123.456));
    CHECK(read_duration_us("ns", "123,456", "45.50") == Approx(123.456));
    CHECK(read_duration_us("ns", "123.456", "45") == Approx(123.456));
    CHECK(read_duration_us("ns", "1.234.567", "45") == Approx(1234.567));
    CHECK(read_duration_us("us", "1,234", "45,50") == Approx(1.234));
    CHECK(read_duration_us("us", "1.234", "45.50") == Approx(1.234));

    const Profile raw =
        parse("ID,Kernel Name,CC,gpu__time_duration.sum,dram__bytes.sum\n,,,us,Kbyte\n0,k,9.0,\"2,500\",\"1.000,5\"\n");
    CHECK(*raw.kernels.at(0).time_us == Approx(2.5));
    const Profile summary = parse("Time (%),Total Time (us),Instances,Name\n\"60,5\",6.000,1.200,k\n");
    CHECK(summary.kernels.at(0).time_us == 6000);
    CHECK(summary.kernels.at(0).launches == 1200);
}

TEST_CASE("a tensor's type comes from TensorRT 10's combined field or TensorRT 11's own") {
    const auto read_operators = [](std::string_view fields) {
        const std::string tensor = std::format(R"([{{"Dimensions": [2, 8, 4, 4], {}}}])", fields);
        const TextFile layers{
            "l", std::format(R"({{"Layers": [{{"Name": "a", "LayerType": "Scale", "Inputs": {0}, "Outputs": {0}}}]}})",
                             tensor)};
        return read_trtexec({{"p", R"([{"name": "a", "averageMs": 1}])"}, layers}).rows.at(0).operators;
    };
    using enum DataType;
    for (const auto& [name, expected] : {std::pair("Half", fp16),
                                         {"BFloat16", bf16},
                                         {"Float", fp32},
                                         {"FP8", fp8},
                                         {"Int8", int8},
                                         {"Int64", int64},
                                         {"Bool", boolean}}) {
        const Operator op =
            read_operators(std::format(R"json("Format": "Row major linear (kLINEAR)", "Datatype": "{}")json", name))
                .value()
                .at(0);
        CHECK(op.type == expected);
        CHECK(op.layout == Layout::nchw);
        CHECK(read_operators(std::format(R"("Format/Datatype": "{}")", name)).value().at(0).type == expected);
    }
    CHECK(read_operators(R"("Format": "Channel major", "Datatype": "Half")").value().at(0).layout == Layout::nhwc);
    CHECK_FALSE(read_operators(R"("Format": "Channel major", "Datatype": "Posit")"));
    CHECK(detect_trtexec_file_kind(R"({"I/O Tensors": [)") == TrtexecFile::layers);
}

TEST_CASE("a trtexec window that is larger than its input is padded to fit") {
    const TextFile layers{"l",
                          R"({"Layers": [{"Name": "c", "ParameterType": "Convolution", "Kernel": [8, 1], "Groups": 2,
        "Inputs": [{"Dimensions": [2, 8, 1, 1], "Format/Datatype": "Float"}],
        "Outputs": [{"Dimensions": [2, 8, 1, 1], "Format/Datatype": "Float"}]}]})"};
    const Profile profile = read_trtexec({{"p", R"([{"name": "c", "averageMs": 1}])"}, layers});
    const WindowAxis height =
        std::get<Convolution>(profile.rows.at(0).operators.value().at(0).descriptor).window.height;
    CHECK(height.output == 1);
    CHECK(height.input + 2 * height.pad == 8);
}

TEST_CASE("a trtexec layer file gives each row its operator") {
    const TextFile times{
        "p", R"([{"count": 2}, {"name": "c + add", "timeMs": 0.5, "averageMs": 0.25}, {"name": "n", "averageMs": 0}])"};
    const TextFile layers{
        "l", R"({"Layers": [{"Name": "n", "LayerType": "NoOp"}, {"Name": "c + add", "ParameterType": "Convolution",
        "Inputs": [{"Dimensions": [-1, 8, 10, 10], "Format/Datatype": "Channel major FP32 format"},
                   {"Dimensions": [-1, 16, 5, 5], "Format/Datatype": "Half"}],
        "Outputs": [{"Dimensions": [-1, 16, 5, 5], "Format/Datatype": "Float"}],
        "Kernel": [3, 3], "Stride": [2, 2], "PrePadding": [0, 0], "PostPadding": [1, 1], "Groups": 2, "TacticName": "xmma_tf32f32"}]})"};
    const Profile profile = read_trtexec({times, layers}, 4);
    CHECK(profile.rows[0].gpu_us == 250);
    CHECK(profile.rows[1].operators->empty());
    const Operator op = profile.rows[0].operators.value().at(0);
    const auto conv = std::get<Convolution>(op.descriptor);
    CHECK(op.type == DataType::tf32);
    CHECK(op.epilogue.read_bytes == 4 * 16 * 25 * 2);
    CHECK((conv.batch == 4 && conv.filters == 16 && conv.groups == 2 && conv.window.output_pixels() == 25));
    CHECK_FALSE(read_trtexec({times, layers}).rows[0].operators);
    CHECK_FALSE(read_trtexec({times, TextFile{"l", R"({"Layers": ["c + add", "n"]})"}}).rows[0].operators);
    CHECK_THROWS_AS(read_trtexec({times, TextFile{"l", R"({"Layers": [{"Name": "else"}]})"}}), InputError);
}

TEST_CASE("a plain table needs a unit") {
    const Profile profile = parse("My run\nLayer;Time [ms];Pass\nconv1;1,5;bwd\nTotal;1,5;\n");
    REQUIRE(profile.rows.size() == 1);
    CHECK(profile.rows[0].gpu_us == 1500);
    CHECK(profile.rows[0].backward);
    CHECK(parse("name,pass,us\nc,backward_data,2\nc,backward_filter,3\n").rows.at(0).gpu_us == 5);
    CHECK(parse("layer,time\nconv1,2.5 ms\n").rows.at(0).gpu_us == 2500);
    check_text_rejected("layer,time\nconv1,2\n", "no unit");
}

TEST_CASE("invalid files are rejected with the cause") {
    check_text_rejected(" \n", "empty");
    check_text_rejected(std::string_view("SQLite\0\1", 8), "binary");
    check_text_rejected("some words\n", "not a profile");
    check_text_rejected("name,time_us\n", "no rows");
    check_text_rejected(kTrace.substr(0, kTrace.size() / 2), "truncated");
    check_text_rejected(replace_all(kTrace, "\"dur\": 40", "\"dur\": x"), "malformed");
    check_text_rejected("{\"traceEvents\": " + std::string(100, '['), "nests deeper");
    check_text_rejected("[{\"count\": 1}, {\"name\": \"a\", \"aver", "truncated");
}

TEST_CASE("a cell beyond the header is not read as a missing column") {
    const Profile profile = parse("ID,Kernel Name,Metric Name,Metric Unit\n0,k,gpu__time_duration.sum,usecond,7\n");
    CHECK_FALSE(profile.kernels.at(0).time_us);
}

TEST_CASE("names identify a layer's kind and a kernel's algorithm") {
    CHECK(classify_layer("stage1/conv2_block/Relu") == LayerKind::activation);
    CHECK(classify_layer("FullyConnected") == LayerKind::linear);
    CHECK(classify_layer("LogSoftmax_3") == LayerKind::softmax);
    CHECK(classify_layer("padding") == LayerKind::other);
    CHECK(split_fused_name("a + b || c") == std::vector<std::string_view>{"a", "b", "c"});
    CHECK(infer_conv_algorithm("volta_scudnn_winograd_128x128_ldg1") == ConvAlgorithm::winograd);
    CHECK(infer_conv_algorithm("volta_scudnn_128x64_relu_interior") == ConvAlgorithm::implicit_precomp_gemm);
    CHECK_FALSE(infer_conv_algorithm("volta_sgemm_64x64_nt"));
}

TEST_CASE("real traces give their known step times" * doctest::skip(!is_directory("../shared/profiles"))) {
    for (const auto& [name, step_ms] : {std::pair("resnet50-train-b32-2021-oldschema", 101.2),
                                        {"vgg13-train-b512-fp32-h100", 346.3},
                                        {"vit-base-b4-bf16-mi300x", 1.72},
                                        {"qwen1.5-0.5b-b16-s559-bf16-h100", 31.8}}) {
        const Profile profile = read_profile(std::format("../shared/profiles/pytorch/{}.json.gz", name));
        CHECK(sum_kernel_us(profile) / 1e3 / step_ms == Approx(1).epsilon(0.003));
    }
}
