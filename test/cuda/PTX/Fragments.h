// How mma and wgmma spread matrices over a warp's registers. A register holds
// 8 rows of 16 bytes: thread `t` has the 4 bytes from `4 * (t % 4)` of row
// `t / 4`.

#ifndef LLM_TEST_CUDA_PTX_FRAGMENTS_H
#define LLM_TEST_CUDA_PTX_FRAGMENTS_H

#include "PTX/Decoder.h"

namespace fakecuda {

/// The values of 8 rows of A, or of 8 columns of B, as `[k][row]`.
using Panel = std::array<std::array<float, 8>, 32>;

/// Takes the type of A or B.
Type takeFactorType(Decoder &decoder);

/// Decodes a register's worth of a factor as the `part`-th 16 bytes along k.
void unpackFragment(const Row &fragment, Type type, unsigned part,
                    Panel &panel);

/// Decodes A: its rows 0 to 7 into `panels[0]`, and 8 to 15 into `panels[1]`.
void unpackA(const Row *fragments, unsigned count, Type type, Panel *panels);

/// Adds `scale * A * B`, of 16 by 8, to the four registers of `sums`.
void accumulate(const Panel *a, const Panel &b, unsigned depth, float scale,
                Row *sums);

/// Transposes a register's 8 by 8 matrix of 16-bit elements.
Row transpose(const Row &fragment);

} // namespace fakecuda

#endif // LLM_TEST_CUDA_PTX_FRAGMENTS_H
