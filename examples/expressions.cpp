// Finds the vertical edges of a small picture, with the C++ layer.
#include <cstdio>

#include <portml/portml.hpp>

int main() try {
  const float picture[3][6] = {{0, 0, 0, 4, 4, 4}, {0, 0, 0, 4, 4, 4}, {0, 0, 0, 4, 4, 4}};
  const float sobel[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

  pml::Builder builder(pml::Device::open());
  auto x = builder.input("x", PML_FLOAT32, {1, 1, 3, 6});
  auto slopes = pml::convolution(x, builder.constant(PML_FLOAT32, {1, 1, 3, 3}, sobel));
  pml::Session session(builder.finish({{"edges", pml::abs(slopes) * 0.25f + 1}}));

  float edges[4];
  session.run({picture}, {edges});
  std::printf("%g %g %g %g\n", edges[0], edges[1], edges[2], edges[3]); /* 1 5 5 1 */
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
