llm_dialect_library(LLMNumerics
  Expr.cpp
  FloatCodec.cpp
  Formulas.cpp
  InlineMath.cpp
  PanelLayout.cpp
  LINK LLMIR)
