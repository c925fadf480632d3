// wgmma. Each of the four warps computes its own 16 rows. Until the wait, the
// operands must not change, and the accumulators hold tickets: NaNs that name
// the sum to come. A mov may copy a ticket, since LLVM leaves copies between a
// wgmma and its wait, which ptxas removes or delays. Any other use gets a NaN.

#include "PTX/Fragments.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace fakecuda;

namespace {

constexpr unsigned warpsPerGroup = 4;

constexpr uint32_t ticketMark = 0x7feda7a5, quietNaN = 0x7fc00000;
constexpr uint32_t payloadMask = 0x3fffff;

Row makeTicket(const Product &product, unsigned index) {
  Row ticket;
  ticket.fill(ticketMark);
  ticket[1] = quietNaN | product.serial;
  ticket[2] = quietNaN | index;
  return ticket;
}

/// Replaces a ticket for one of the first `count` products by its sum.
void redeem(Row &row, const std::vector<Product> &products, size_t count) {
  if (row[0] != ticketMark || !count)
    return;
  size_t position = (row[1] - products[0].serial) & payloadMask;
  if (position < count)
    row = products[position].sums.at(row[2] & payloadMask);
}

/// A matrix in shared memory, as a descriptor gives it.
class SharedMatrix {
public:
  SharedMatrix(uint64_t descriptor, bool transposed)
      : start((descriptor & 0x3fff) << 4),
        leading((descriptor >> 16 & 0x3fff) << 4),
        stride((descriptor >> 32 & 0x3fff) << 4),
        width(descriptor >> 62 ? 16 >> (descriptor >> 62) : 1),
        transposed(transposed) {
    if (descriptor & ~0xc0003fff3fff3fffull)
      fail(Result::LaunchFailed,
           "the descriptor has a base offset, or bits outside its fields");
  }

  /// The core matrix of 8 rows from `8 * tile` and the `part`-th 16 bytes along
  /// k, as a register would hold it.
  Row read(Warp &warp, Product &product, unsigned tile, unsigned part) const {
    Row fragment;
    for (size_t line = 0; line < 8; ++line) {
      const uint8_t *chunk = warp.locate(
          Space::Shared, getAddress(tile, part, line), 16, 16, Access::Read);
      if (warp.block->getEpoch(chunk) == warp.block->proxyEpoch)
        fail(Result::LaunchFailed,
             "it reads shared memory that was written with no "
             "fence.proxy.async since");
      std::memcpy(&fragment[4 * line], chunk, 16);
      product.chunks.push_back(chunk);
    }
    product.coreMatrices.push_back(fragment);
    return transposed ? transpose(fragment) : fragment;
  }

private:
  unsigned getAddress(unsigned tile, unsigned part, unsigned line) const {
    unsigned address = start + line * 16 * width;
    if (width == 1)
      return address + tile * stride + part * leading;
    address += transposed
                   ? tile % width * 16 + tile / width * leading + part * stride
                   : tile * stride + part * 16;
    return address ^ (address >> 7 & (width - 1)) << 4;
  }

  unsigned start, leading, stride;
  /// Of the swizzle, in 16 bytes. 1 is no swizzle.
  unsigned width;
  bool transposed;
};

struct MultiplyAdd {
  Type typeA, typeB;
  std::vector<Register> sums;
  /// Four registers, or a descriptor.
  std::vector<Register> a;
  Register b, keepsSums;
  float scale;
  bool transposesA, transposesB;

  void readA(Warp &warp, Product &product, Panel *panels) const {
    Row fragments[4];
    for (unsigned i = 0; i < 4; ++i) {
      if (a.size() == 1) {
        fragments[i] = SharedMatrix(warp.getUniform(a[0]), transposesA)
                           .read(warp, product,
                                 warp.index % warpsPerGroup * 2 + i % 2, i / 2);
      } else {
        fragments[i] = warp[a[i]];
        product.registers.emplace_back(a[i], fragments[i]);
      }
    }
    unpackA(fragments, 4, typeA, panels);
  }

  void operator()(Warp &warp) const {
    WarpGroupState &state = warp.warpGroup;
    if (!state.fenced)
      fail(Result::LaunchFailed, "no wgmma.fence precedes it");
    Product product{state.issued++ & payloadMask, state.committed,
                    warp.block->kernel.code[warp.pc].line};
    product.sums.resize(sums.size());
    if (warp.test(keepsSums))
      for (unsigned i = 0; i < sums.size(); ++i) {
        product.sums[i] = warp[sums[i]];
        redeem(product.sums[i], state.products, state.products.size());
      }
    Panel panelsA[2], panelB;
    readA(warp, product, panelsA);
    SharedMatrix matrixB(warp.getUniform(b), transposesB);
    for (size_t tile = 0; tile < sums.size() / 4; ++tile) {
      for (unsigned part = 0; part < 2; ++part)
        unpackFragment(matrixB.read(warp, product, tile, part), typeB, part,
                       panelB);
      accumulate(panelsA, panelB, 256 / typeA.bits, scale,
                 &product.sums[4 * tile]);
    }
    for (unsigned i = 0; i < sums.size(); ++i)
      warp[sums[i]] = makeTicket(product, i);
    state.products.push_back(std::move(product));
  }
};

MultiplyAdd decodeMultiplyAdd(Decoder &d) {
  unsigned columns = 0, depth = 0;
  std::sscanf(std::string(d.takeSuffix("m64n")).c_str(), "%uk%u", &columns,
              &depth);
  d.expect({"f32"});
  MultiplyAdd op{takeFactorType(d),
                 takeFactorType(d),
                 d.getRegisters(0),
                 d.getRegisters(1),
                 d.getRegister(2),
                 d.getRegister(3),
                 float(d.getLiteral(4) * d.getLiteral(5)),
                 false,
                 false};
  unsigned operands = 6;
  if (op.typeA.bits == 16) {
    op.transposesA = op.a.size() == 1 && d.getLiteral(operands++);
    op.transposesB = d.getLiteral(operands++);
  }
  if (columns % 8 || columns > 256 || op.sums.size() != columns / 2 ||
      depth * op.typeA.bits != 256 || op.typeA.bits != op.typeB.bits ||
      (op.a.size() != 1 && op.a.size() != 4) || std::abs(op.scale) != 1 ||
      d.getOperandCount() != operands)
    d.failUnknown();
  for (Register sum : op.sums)
    d.addSumRegister(sum);
  return op;
}

void checkOperandsUnchanged(Warp &warp, const Product &product) {
  for (const auto &[reg, value] : product.registers)
    if (warp[reg] != value)
      fail(Result::LaunchFailed,
           "a register of A changed while the wgmma of line %u was running",
           product.line);
  for (size_t i = 0; i < product.chunks.size(); ++i)
    if (std::memcmp(product.chunks[i], &product.coreMatrices[i / 8][i % 8 * 4],
                    16))
      fail(Result::LaunchFailed,
           "shared memory changed while the wgmma of line %u was reading it",
           product.line);
}

/// Delivers the sums of all groups but the `pending` latest.
void finish(Warp &warp, unsigned pending) {
  std::vector<Product> &products = warp.warpGroup.products;
  size_t count = 0;
  while (count < products.size() &&
         products[count].group + pending < warp.warpGroup.committed)
    checkOperandsUnchanged(warp, products[count++]);
  for (int row : warp.block->kernel.sumRows)
    redeem(warp.rows[row], products, count);
  products.erase(products.begin(), products.begin() + count);
}

/// The warps wait for each other, so that one thread may then release the
/// shared memory for all four.
Flow wait(Warp &warp, unsigned pending) {
  WarpGroupState &state = warp.warpGroup;
  if (!state.waiting) {
    finish(warp, pending);
    ++state.waits;
    state.waiting = warp.block->progressed = true;
  }
  unsigned first = warp.index / warpsPerGroup * warpsPerGroup;
  for (unsigned i = first; i < first + warpsPerGroup; ++i)
    if (warp.block->warps[i].warpGroup.waits < state.waits)
      return Flow::Wait;
  state.waiting = false;
  return Flow::Next;
}

Operation decodeForWarp(Decoder &d) {
  if (d.take("fence"))
    return [](Warp &warp) {
      warp.warpGroup.fenced = true;
      return Flow::Next;
    };
  if (d.take("commit_group"))
    return [](Warp &warp) {
      ++warp.warpGroup.committed;
      return Flow::Next;
    };
  if (d.take("wait_group"))
    return
        [pending = d.getLiteral(0)](Warp &warp) { return wait(warp, pending); };
  d.expect({"mma_async"});
  return [op = decodeMultiplyAdd(d)](Warp &warp) {
    op(warp);
    return Flow::Next;
  };
}

} // namespace

Operation fakecuda::decodeWarpGroup(Decoder &d) {
  if (d.name != "wgmma")
    return {};
  d.requireSM90a();
  d.expect({"sync", "aligned"});
  return [operation = decodeForWarp(d)](Warp &warp) {
    if ((warp.index | (warpsPerGroup - 1)) >= warp.block->warps.size())
      fail(Result::LaunchFailed, "the warp is in no whole warpgroup");
    return warp.hasGatheredAll() ? operation(warp) : Flow::Wait;
  };
}
