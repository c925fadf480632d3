llm_dialect_library(LLMNumerics
  Expr.cpp
  Formulas.cpp
  PanelLayout.cpp
  LINK LLMIR)
