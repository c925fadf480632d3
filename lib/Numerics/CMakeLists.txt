llm_dialect_library(LLMNumerics
  Expr.cpp
  Formulas.cpp
  InlineMath.cpp
  PanelLayout.cpp
  LINK LLMIR)
