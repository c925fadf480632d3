llm_dialect_library(LLMNumerics
  Evaluator.cpp
  Expr.cpp
  FloatCodec.cpp
  Formulas.cpp
  InlineMath.cpp
  Int8Page.cpp
  MathPatterns.cpp
  PanelLayout.cpp
  Recurrence.cpp
  ScaleSearch.cpp
  LINK LLMIR)
