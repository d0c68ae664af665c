#include "racktwin/hardware/system.hpp"

#include <algorithm>

#include "racktwin/io/builtin_data.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;
using testing::ScratchFolder;

TEST(System, TotalsAreNvidiasHeadlines) {
  const System rack = load_system("GB200_NVL72");
  EXPECT_EQ(rack.gpus_per_domain(), 72);
  EXPECT_EQ(rack.gpus_per_domain() * rack.nvlink.links_per_gpu, 1296);
  EXPECT_NEAR((2 * 72 * rack.nvlink.gpu_bandwidth()).value(), 130e12, 0.5e12);
  EXPECT_DOUBLE_EQ((72 * rack.gpu.hbm_bandwidth).value(), 576e12);
  // The data sheet's 360 PFLOP/s of BF16 is sparse.
  EXPECT_DOUBLE_EQ(rack.gpu.bf16.value(), 360e15 / 2 / 72);
  EXPECT_DOUBLE_EQ(load_system("hgx-b200").gpu.bf16.value(), 2.25e15);
}

TEST(System, EveryBuiltInFigureHasASource) {
  for (const std::string& name : system_names()) {
    const System system = load_system(name);
    EXPECT_EQ(system.name, name);
    EXPECT_GE(system.figures.size(), 28) << name;
    for (const Figure& figure : system.figures)
      EXPECT_FALSE(figure.source.empty() || figure.source.starts_with("data/")) << name << " " << figure.key;
  }
}

TEST(System, ThereIsNoFallbackDevice) {
  EXPECT_TRUE(refuses([] { load_system("b200"); }, "unknown system 'b200'"));
}

TEST(System, HopperWidensFourBitWeights) {
  EXPECT_EQ(load_system("hgx-h100").gpu.arithmetic_for({Format::nvfp4}), Arithmetic::bf16);
  EXPECT_EQ(load_system("hgx-b200").gpu.arithmetic_for({Format::nvfp4}), Arithmetic::fp4);
}

TEST(System, EachGpuMultipliesItsOwnKindOfFp4) {
  const Gpu amd = load_system("mi355x").gpu;
  EXPECT_EQ(amd.arithmetic_for({Format::mxfp4}), Arithmetic::fp4);
  EXPECT_EQ(amd.arithmetic_for({Format::nvfp4}), Arithmetic::bf16);
  EXPECT_EQ(amd.arithmetic_for({Format::int4}), Arithmetic::bf16);
  EXPECT_EQ(load_system("hgx-b200").gpu.arithmetic_for({Format::mxfp4}), Arithmetic::fp8);
}

TEST(SystemFile, KeepsItsBasesKindOfGpuAndRefusesAnImpossibleMesh) {
  const ScratchFolder folder;
  const auto own = [&](const std::string& text) { return load_system(folder.write("own.toml", text)); };
  const System slower = own("base = \"mi355x\"\n[gpu]\ndense_fp4 = \"9200TFLOP/s\"");
  EXPECT_EQ(slower.gpu.generation, Generation::cdna4);
  EXPECT_EQ(slower.gpu.software, Software::rocm);
  EXPECT_TRUE(refuses([&] { own("base = \"mi355x\"\n[nvlink]\nlinks_per_gpu = 8"); }, "each peer"));
  EXPECT_TRUE(refuses([&] { own("base = \"gb200-nvl72\"\n[nvlink]\nswitch_chips = 0"); }, "one tray"));
  EXPECT_TRUE(refuses([&] { own("base = \"mi355x\"\n[gpu]\nfp4_format = \"fp8\""); }, "nvfp4 or mxfp4"));
}

TEST(SystemFile, ChangesOnlyWhatItNamesHoweverItWasSaved) {
  const ScratchFolder folder;
  const System small = load_system(folder.write("small.toml",
                                                "\xEF\xBB\xBF"
                                                "base = \"gb200-nvl72\"\r\n[GPU]\r\nHBM = \"8 GiB\"\r\n"));
  EXPECT_EQ(small.name, "small");
  EXPECT_EQ(small.gpu.hbm, 8 * kGibibyte);
  EXPECT_DOUBLE_EQ(small.gpu.hbm_bandwidth.value(), 8e12);
}

TEST(System, EachBuiltInGpuHasItsGeneration) {
  for (const std::string& name : system_names()) {
    EXPECT_EQ(load_system(name).gpu.generation, name == "mi355x"            ? Generation::cdna4
                                                : name.starts_with("hgx-h") ? Generation::hopper
                                                                            : Generation::blackwell)
        << name;
  }
}

TEST(SystemFile, AnFp4RateWithoutAGenerationImpliesOne) {
  const ScratchFolder folder;
  const auto generation = [&](const std::string& base, const std::string& gpu) {
    return load_system(folder.write("own.toml", "base = \"" + base + "\"\n[gpu]\n" + gpu)).gpu.generation;
  };
  EXPECT_EQ(generation("hgx-h200", "hbm = \"96GiB\""), Generation::hopper);
  EXPECT_EQ(generation("hgx-h200", "dense_fp4 = \"4000TFLOP/s\""), Generation::blackwell);
  EXPECT_EQ(generation("gb200-nvl72", "Dense-FP4 = \"0TFLOP/s\""), Generation::hopper);
  folder.write("between.toml", "base = \"gb200-nvl72\"\ngpu.dense_fp4 = \"0TFLOP/s\"");
  EXPECT_EQ(generation("between.toml", "hbm = \"96GiB\""), Generation::hopper);

  EXPECT_EQ(generation("between.toml", "generation = \"Blackwell\""), Generation::blackwell);
  EXPECT_EQ(generation("hgx-h100", "dense_fp4 = \"4000TFLOP/s\"\ngeneration = \"hopper\""),
            Generation::hopper);
  EXPECT_TRUE(refuses([&] { generation("hgx-h100", "generation = \"hoper\""); }, "hopper"));
}

TEST(SystemFile, AWholeFileNeedsNoGeneration) {
  const ScratchFolder folder;
  for (const auto& [name, expected] :
       {std::pair("hgx-h100", Generation::hopper), std::pair("gb200-nvl72", Generation::blackwell)}) {
    std::string text(std::ranges::find_if(builtin_files(), [wanted = name](const BuiltinFile& file) {
                       return file.folder == "systems" && file.name == wanted;
                     })->text);
    text.insert(text.find("generation ="), "# ");
    EXPECT_EQ(load_system(folder.write("whole.toml", text)).gpu.generation, expected);
  }
}

TEST(SystemFile, FaultsNameTheLineAndTheMend) {
  const ScratchFolder folder;
  const auto loading = [&](const std::string& body) {
    return [&folder, body] { load_system(folder.write("own.toml", "base = \"gb200-nvl72\"\n" + body)); };
  };
  EXPECT_TRUE(refuses(loading("[gpu]\nhbm = 80"), "own.toml:3: hbm: '80' has no unit"));
  EXPECT_TRUE(refuses(loading("[gpu]\nhbm_bandwith = \"1TB/s\""),
                      "own.toml:3: unknown key 'hbm_bandwith'; did you mean hbm_bandwidth?"));
  EXPECT_TRUE(refuses(loading("[gpu]\nhbm = 80GiB"), "own.toml:3: not valid TOML"));
  EXPECT_TRUE(refuses(loading("[tray]\ngpus = 0"), "out of range"));
  EXPECT_TRUE(refuses(loading("format = 2"), "newer racktwin"));
  EXPECT_TRUE(refuses([&] { load_system(folder.write("loop.toml", "base = \"loop.toml\"")); }, "circle"));
}

}  // namespace
}  // namespace racktwin
