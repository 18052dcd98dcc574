#include "providers/gpu/dense/gemm_rules.h"

#include "base/numeric.h"

/* Each row is {engine, {m, n, k, part_m, part_n, slices, stages}, first, further}. */

/* Fitted on an H100, as docs/gpu-tuning.md describes. */
static const gemm_rule nvidia_rules[] = {
    {GEMM_REGISTER_TILES, {256, 128, 8, 16, 8, 1, 2}, {2018, 1516}, {3171, 1506}, GEMM_BOTH_PACKED},
    {GEMM_REGISTER_TILES, {128, 128, 32, 8, 8, 1, 1}, {2576, 2947}, {0, 2956}, GEMM_BOTH_PACKED},
    {GEMM_REGISTER_TILES, {128, 64, 32, 8, 8, 2, 1}, {6044, 1753}, {2287, 1614}},
    {GEMM_REGISTER_TILES, {128, 32, 32, 8, 4, 2, 2}, {5042, 1090}, {1231, 909}},
    {GEMM_REGISTER_TILES, {64, 64, 32, 8, 4, 2, 2}, {5125, 1071}, {760, 905}},
    {GEMM_REGISTER_TILES, {64, 64, 16, 8, 4, 1, 1}, {5467, 669}, {0, 387}},
    {GEMM_REGISTER_TILES, {64, 32, 64, 8, 4, 4, 1}, {4815, 1149}, {1661, 951}},
    {GEMM_REGISTER_TILES, {64, 32, 16, 4, 4, 1, 2}, {4476, 529}, {92, 181}},
    {GEMM_REGISTER_TILES, {64, 16, 32, 4, 4, 2, 2}, {4653, 587}, {0, 200}},
    {GEMM_REGISTER_TILES, {32, 64, 64, 8, 4, 4, 1}, {4977, 1147}, {1713, 874}},
    {GEMM_REGISTER_TILES, {32, 32, 128, 4, 4, 4, 1}, {4654, 1252}, {205, 1196}},
    {GEMM_REGISTER_TILES, {32, 32, 64, 4, 4, 4, 2}, {4618, 732}, {390, 578}},
    {GEMM_REGISTER_TILES, {32, 32, 32, 4, 4, 4, 2}, {4371, 557}, {456, 249}},
    {GEMM_REGISTER_TILES, {32, 32, 32, 4, 4, 2, 2}, {4596, 566}, {0, 189}},
    {GEMM_REGISTER_TILES, {32, 32, 32, 4, 4, 2, 1}, {4460, 559}, {150, 181}},
    {GEMM_REGISTER_TILES, {16, 32, 128, 4, 4, 8, 1}, {4465, 841}, {441, 673}},
    {GEMM_REGISTER_TILES, {16, 16, 256, 4, 4, 16, 1}, {4314, 1138}, {564, 784}},
    {GEMM_REGISTER_TILES, {16, 16, 64, 4, 4, 8, 1}, {4144, 548}, {306, 148}},
    {GEMM_MATRIX_VECTOR, {4, 16, 512, 4, 4, 64, 1}, {4455, 1380}, {0, 1986}},
    {GEMM_MATRIX_VECTOR, {4, 8, 1024, 4, 4, 128, 1}, {3772, 2388}, {0, 2250}},
    {GEMM_MATRIX_UNITS, {128, 256, 32, 64, 64, 1, 1}, {6786, 1110}, {11378, 861}},
    {GEMM_MATRIX_UNITS, {128, 256, 32, 32, 64, 1, 1}, {6159, 1154}, {9281, 914}},
    {GEMM_MATRIX_UNITS, {128, 128, 64, 64, 64, 1, 1}, {6267, 1160}, {3530, 861}},
    {GEMM_MATRIX_UNITS, {128, 128, 64, 64, 32, 1, 1}, {5503, 1125}, {3990, 1051}},
    {GEMM_MATRIX_UNITS, {128, 128, 32, 32, 64, 1, 2}, {5517, 760}, {2602, 787}},
    {GEMM_MATRIX_UNITS, {128, 64, 64, 64, 32, 2, 1}, {5380, 808}, {2150, 866}},
    {GEMM_MATRIX_UNITS, {128, 64, 64, 32, 32, 1, 1}, {4635, 846}, {1506, 621}},
    {GEMM_MATRIX_UNITS, {64, 64, 128, 32, 32, 2, 1}, {4772, 948}, {1830, 871}},
    {GEMM_MATRIX_UNITS, {64, 64, 32, 32, 32, 1, 1}, {4196, 607}, {634, 174}},
    {GEMM_MATRIX_UNITS, {64, 32, 128, 32, 32, 4, 1}, {4718, 759}, {508, 496}},
    {GEMM_MATRIX_UNITS, {64, 32, 128, 16, 32, 2, 1}, {4497, 771}, {367, 560}},
    {GEMM_MATRIX_UNITS, {64, 32, 32, 16, 32, 1, 2}, {4288, 514}, {0, 117}},
    {GEMM_MATRIX_UNITS, {32, 32, 256, 16, 32, 4, 1}, {4355, 943}, {488, 629}},
    {GEMM_MATRIX_UNITS, {32, 32, 128, 16, 32, 4, 1}, {4328, 678}, {237, 275}},
    {GEMM_MATRIX_UNITS, {32, 32, 128, 16, 16, 2, 2}, {4252, 697}, {325, 300}},
    {GEMM_MATRIX_UNITS, {32, 32, 64, 16, 16, 2, 2}, {4264, 559}, {21, 128}},
    {GEMM_MATRIX_UNITS, {32, 32, 32, 16, 16, 1, 2}, {4216, 493}, {31, 63}},
    {GEMM_MATRIX_UNITS, {16, 32, 256, 16, 32, 8, 1}, {4213, 810}, {677, 347}},
    {GEMM_MATRIX_UNITS, {16, 32, 256, 16, 16, 4, 1}, {4190, 822}, {374, 407}},
    {GEMM_MATRIX_UNITS, {16, 32, 128, 16, 16, 4, 2}, {4126, 639}, {190, 220}},
    {GEMM_MATRIX_UNITS, {16, 16, 512, 16, 16, 8, 1}, {4171, 1150}, {596, 459}},
};

/* Estimates. Most need no more than 128 threads and 16 KiB of shared memory. */
static const gemm_rule other_gpu_rules[] = {
    {GEMM_REGISTER_TILES, {128, 128, 8, 8, 8, 1, 2}, {6000, 1300}, {1500, 1100}},
    {GEMM_REGISTER_TILES, {64, 64, 16, 8, 4, 1, 1}, {5000, 900}, {500, 650}},
    {GEMM_REGISTER_TILES, {32, 32, 32, 4, 4, 2, 1}, {4500, 700}, {250, 420}},
    {GEMM_REGISTER_TILES, {16, 16, 64, 4, 4, 8, 1}, {4500, 600}, {200, 300}},
    {GEMM_MATRIX_UNITS, {128, 128, 32, 64, 32, 1, 1}, {6000, 1400}, {1500, 1100}},
    {GEMM_MATRIX_UNITS, {64, 64, 32, 32, 32, 1, 1}, {5000, 700}, {500, 400}},
    {GEMM_MATRIX_UNITS, {32, 32, 64, 16, 16, 1, 1}, {4500, 600}, {250, 330}},
    {GEMM_MATRIX_VECTOR, {1, 32, 128, 1, 4, 16, 1}, {4500, 700}, {100, 400}},
    {GEMM_MATRIX_VECTOR, {4, 32, 128, 4, 4, 16, 1}, {4500, 800}, {200, 500}},
};

/* Estimates. These devices read images through a cache of their own. */
static const gemm_rule mobile_rules[] = {
    {GEMM_REGISTER_TILES, {64, 64, 16, 8, 4, 1, 1}, {20000, 2600}, {2000, 2000}, GEMM_RIGHT_IMAGE},
    {GEMM_REGISTER_TILES, {64, 64, 16, 8, 4, 1, 1}, {20000, 3000}, {2000, 2300}},
    {GEMM_REGISTER_TILES, {32, 32, 16, 4, 4, 1, 1}, {18000, 1200}, {800, 700}, GEMM_RIGHT_IMAGE},
    {GEMM_REGISTER_TILES, {32, 32, 16, 4, 4, 1, 1}, {18000, 1400}, {800, 800}},
    {GEMM_MATRIX_VECTOR, {1, 32, 64, 1, 4, 8, 1}, {18000, 2000}, {400, 1500}, GEMM_RIGHT_IMAGE},
    {GEMM_MATRIX_VECTOR, {1, 32, 64, 1, 4, 8, 1}, {18000, 2300}, {400, 1700}},
};

/* Estimates. Small kernels compile quickly, which matters most here. */
static const gemm_rule software_rules[] = {
    {GEMM_REGISTER_TILES, {64, 64, 16, 8, 8, 1, 1}, {3000000, 30000}, {20000, 30000}},
    {GEMM_REGISTER_TILES, {16, 16, 8, 4, 4, 1, 1}, {10000, 2500}, {2000, 2500}},
    {GEMM_MATRIX_UNITS, {16, 16, 16, 8, 8, 1, 2}, {8000, 4500}, {2000, 4500}},
    {GEMM_MATRIX_VECTOR, {1, 16, 32, 1, 4, 8, 1}, {9000, 1500}, {1500, 1500}},
};

const gemm_class_rules *gemm_rules_of(gpu_class device_class) {
  static const gemm_class_rules nvidia = {132, 900, 2500, COUNT_OF(nvidia_rules), nvidia_rules};
  static const gemm_class_rules other = {32, 2000, 300, COUNT_OF(other_gpu_rules), other_gpu_rules};
  static const gemm_class_rules mobile = {8, 10000, 20, COUNT_OF(mobile_rules), mobile_rules};
  static const gemm_class_rules software = {4, 1000000, 2, COUNT_OF(software_rules),
                                            software_rules};
  switch (device_class) {
    case GPU_CLASS_NVIDIA: return &nvidia;
    case GPU_CLASS_MOBILE: return &mobile;
    case GPU_CLASS_SOFTWARE: return &software;
    default: return &other;
  }
}
