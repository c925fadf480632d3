#include "PTX/Lanewise.h"

using namespace fakecuda;

Operation fakecuda::applyToRows(RowFunction function, Register result,
                                bool wide,
                                const std::vector<Register> &sources) {
  if (result.row < 0 || (wide && !result.wide))
    fail(Result::InvalidPTX, "the result does not fit its operand");
  Sources rows = {};
  bool inPlace = false;
  for (unsigned i = 0; i < sources.size(); ++i) {
    rows[i] = sources[i].row;
    inPlace |= rows[i] == result.row;
  }
  return [=, row = result.row](Warp &warp) {
    if (warp.active == allLanes && !inPlace) {
      function(warp.rows + row, warp.rows, rows);
      return Flow::Next;
    }
    Row values[2];
    function(values, warp.rows, rows);
    warp.write(row, values[0]);
    if (wide)
      warp.write(row + 1, values[1]);
    return Flow::Next;
  };
}

Operation fakecuda::applyToOperands(RowFunction function, Decoder &decoder,
                                    bool wide, unsigned count, Type type) {
  std::vector<Register> sources;
  for (unsigned operand = 1; operand <= count; ++operand) {
    if (decoder.isNegated(operand))
      decoder.failUnknown();
    sources.push_back(decoder.getRegister(operand, type));
  }
  return applyToRows(function, decoder.getRegister(0), wide, sources);
}
