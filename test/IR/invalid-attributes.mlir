// RUN: llm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{'llm.target' must be a #llm.target on a module}}
module attributes {llm.target = "host"} {}

// -----

// expected-error @below {{'llm.weights' must be an array of #llm.stored_weight on a module}}
module attributes {llm.weights = [1]} {}

// -----

// expected-error @below {{'llm.weights' must be an array of #llm.stored_weight on a module}}
func.func private @f() attributes {llm.weights = []}

// -----

// expected-error @below {{'llm.model' must be a #llm.model on a function}}
func.func private @f() attributes {llm.model}

// -----

// expected-error @below {{'llm.entry' must be a #llm.entry on a function}}
func.func private @f() attributes {llm.entry = 1}

// -----

// expected-error @below {{'llm.kernel' must be a unit attribute on a function}}
module attributes {llm.kernel} {}

// -----

// expected-error @below {{'llm.tasks' must be a unit attribute on a function}}
func.func private @f() attributes {llm.tasks = 2}

// -----

// expected-error @below {{'llm.tiles' must be an array<i64>}}
func.func private @f() attributes {llm.tiles = [4, 4]}

// -----

// expected-error @below {{the llm dialect has no op attribute 'llm.tile'}}
func.func private @f() attributes {llm.tile = array<i64: 4>}
