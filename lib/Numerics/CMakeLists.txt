llm_dialect_library(LLMNumerics
  Expr.cpp
  FloatCodec.cpp
  Formulas.cpp
  InlineMath.cpp
  MathPatterns.cpp
  PanelLayout.cpp
  Recurrence.cpp
  LINK LLMIR)
