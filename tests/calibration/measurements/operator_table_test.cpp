#include "calibration/measurements/operator_table.hpp"

#include <doctest/doctest.h>

#include "models/op_cost.hpp"
#include "sim/support/error.hpp"
#include "sim/support/localized_number.hpp"
#include "sim/support/text.hpp"
#include "tests/errors.hpp"

namespace layersim {
namespace {

using doctest::Contains;

Sample read_first_sample(std::string_view text) {
    OperatorTable table(text, "ops.csv", {.gpu = "v100"});
    REQUIRE(table.next());
    return table.read_measured_sample();
}

TEST_CASE("a table reads the same however it was saved") {
    for (const std::string_view text : {
             "op,m,n,k,time_us\nmatmul,1024,20,30,12.5\n",
             "\xEF\xBB\xBFOP,M,N,K,Time (ms)\r\n\r\n,,,,\r\nMatMul,\"1,024\",20,30,0.0125",
             "My runs; March\n\nop;m;n;k;time_us\nmatmul;1.024;20;30;12,5\n",
             "op\tm\tn\tk\ttime [\u00B5s]\rop\tm\tn\tk\ttime [\u00B5s]\rmatmul\t1024.0\t20\t30\t1.25e1\r",
             "| op | m | n | k | time_ns |\n|---|--:|--:|--:|--:|\n| matmul | 1 024 | 20 | 30 | 12500 |\n",
             "note,op,m,n,k,time_us\n\"two\n\nlines\",matmul,1024,20,30,12.5\n",
         }) {
        CAPTURE(text);
        const Sample sample = read_first_sample(text);
        CHECK(sample.measured_us == doctest::Approx(12.5));
        CHECK(compute_op_cost(sample.steps[0].calls[0].op).flops == 2 * 1024 * 20 * 30);
    }
}

TEST_CASE("an ambiguous or invalid table names its line and cell") {
    const auto check_fails = [](const std::string& text, const char* message) {
        CHECK_THROWS_WITH_AS(read_first_sample(text), Contains(message), InputError);
    };
    check_fails("op;m;n;k;time_us\nmatmul;1;2;3;1,234\n", "ops.csv:2: time_us is '1,234', which may be");
    check_fails("op,m,n,k,time_us\n\nmatmul,1,2,3,12,5\n", "ops.csv:3: the row has more cells");
    check_fails("op,m,n,k,time\nmatmul,1,2,3,4\n", "the time has no unit");
    check_fails("op,m,n,k,time_us\nmatmul,0,2,3,4\n", "m is 0");
    check_fails("op,m,n,time_us\nmatmul,1,2,4\n", "column 'k'");
    check_fails("op,m,m,k,time_us\nmatmul,1,2,3,4\n", "two columns");
    check_fails("op,m,n,k,time_us\n\"matmul,1,2,3,4\n", "never closed");
    check_fails("op,m,n,k,dtype,time_us\nmatmul,1,2,3,fp8,4\n", "has no fp8");
    check_fails("m,n,k\n1,2,3\n", "'op' column");
}

Operator read_first_operator(const std::string& columns, const std::string& cells) {
    return read_first_sample(std::format("op,{},time_us\n{},1\n", columns, cells)).steps[0].calls[0].op;
}

TEST_CASE("common spellings of a convolution's columns give the same operator") {
    const Operator expected = read_first_operator("dtype,n,c,h,w,k,r,s,stride_h,stride_w,pad_h,pad_w,groups",
                                                  "conv,fp16,8,32,56,56,64,3,3,2,2,1,1,4");
    // 8 images of 28x28 outputs, 64 filters, 32 / 4 channels and 3x3 taps.
    CHECK(compute_op_cost(expected).flops == 2.0 * 8 * 28 * 28 * 64 * 8 * 9);
    CHECK(read_first_operator("precision,n,c,h,w,k,r,s,stride,pad,group", "conv,fp16,8,32,56,56,64,3,3,2,1,4") ==
          expected);
    CHECK(read_first_operator(
              "Data Type,Batch Size,in_channels,height,width,out_channels,kernel_size,strides,padding,num_groups",
              R"csv(conv,torch.float16,8,32,56,56,64,3x3,"(2, 2)",[1],4)csv") == expected);
    CHECK(read_first_operator("n,c,h,w,k,kernel_size,stride,dilation", R"csv(conv,1,8,40,40,8,5x3,"(2, 1)",2)csv") ==
          read_first_operator("n,c,h,w,k,r,s,stride_h,dilation_h,dilation_w", "conv,1,8,40,40,8,5,3,2,2,2"));
}

TEST_CASE("common spellings of other operators' columns give the same operator") {
    CHECK(read_first_operator("batch_size,m,n,k,transB", "matmul,4,8,16,32,true") ==
          read_first_operator("batch,m,n,k,trans_b", "matmul,4,8,16,32,1"));
    CHECK(read_first_operator("batch,c,h,w", "relu,4,8,16,32") == read_first_operator("n,c,h,w", "relu,4,8,16,32"));
    CHECK(read_first_operator("seq_len,num_heads,num_kv_heads,head_size,is_causal", "attention,128,8,2,64,yes") ==
          read_first_operator("q_len,heads,kv_heads,head_dim,causal", "attention,128,8,2,64,1"));
}

TEST_CASE("a cell that seems to set the shape is read or rejected") {
    check_rejected([] { read_first_operator("n,c,h,w,k,r,s,dilation_rate", "conv,1,8,9,9,8,3,3,2"); },
                   "ops.csv:2: dilation_rate is '2'");
    check_rejected([] { read_first_operator("n,c,h,w,k,r,s,transposed", "conv,1,8,9,9,8,3,3,1"); },
                   "transposed is '1'");
    check_rejected([] { read_first_operator("batch,rows,cols", "softmax,4,8,8"); }, "batch is '4'");
    check_rejected([] { read_first_operator("dtype,precision,rows,cols", "relu,fp16,fp32,8,8"); }, "precision is");
    check_rejected([] { read_first_operator("n,c,h,w,k,r,s,pad", "conv,1,8,9,9,8,3,3,1x1x1x1"); }, "the 2 axes");
}

TEST_CASE("other unread columns are reported") {
    OperatorTable table("op,rows,cols,groups,driver,note_batch,empty,time_us\nrelu,8,8,1,550,7,,3\n", "ops.csv",
                        {.gpu = "v100"});
    REQUIRE(table.next());
    CHECK(table.predict().time_us);
    CHECK(table.table().describe_unread_columns().value().ends_with(": groups, driver."));
}

TEST_CASE("a time may have its unit in the cell") {
    CHECK(read_first_sample("op,rows,cols,latency\nrelu,8,8,1.5 ms\n").measured_us == 1500);
    CHECK(read_first_sample("op,rows,cols,time_ms\nrelu,8,8,12us\n").measured_us == 12);
}

TEST_CASE("digits are grouped in threes or not at all") {
    CHECK(parse_localized_number("-1,234,567.5", '.') == -1234567.5);
    CHECK(parse_localized_number("1.234,5", ',') == 1234.5);
    CHECK_FALSE(parse_localized_number("12,34", '.'));
    CHECK_FALSE(parse_localized_number("inf", '.'));
    CHECK(infer_decimal_mark("0,125") == ',');
    CHECK(infer_decimal_mark("1,125") == 0);
}

TEST_CASE("a row that cannot be predicted gets its reason, and the others their times") {
    OperatorTable table("op,gpu,rows,cols\nrelu,t44,8,8\nrelu,t4,8,8\n", "ops.csv", {});
    REQUIRE(table.next());
    const OperatorPrediction rejected = table.predict();
    CHECK_FALSE(rejected.time_us);
    CHECK(rejected.note.contains("did you mean 't4'"));
    REQUIRE(table.next());
    const OperatorPrediction predicted = table.predict();
    REQUIRE(predicted.time_us);
    CHECK(predicted.low_us < *predicted.time_us);
    CHECK(predicted.high_us > *predicted.time_us);
}

}  // namespace
}  // namespace layersim
