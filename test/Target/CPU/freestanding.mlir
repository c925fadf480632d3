// RUN: llm-opt %s --split-input-file --verify-diagnostics --llm-lower-to-cpu -o /dev/null

func.func @wide(%x: f64) -> f64 {
  // expected-error @+1 {{on 'f64' would need a math library}}
  %y = math.exp %x : f64
  return %y : f64
}

// -----

func.func private @elsewhere(f32) -> f32
func.func @caller(%x: f32) -> f32 {
  // expected-error @+1 {{'elsewhere' has no body}}
  %y = call @elsewhere(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-error @+1 {{public function 'vectors' passes 'vector<4xf32>'}}
func.func @vectors(%x: vector<4xf32>) -> vector<4xf32> {
  return %x : vector<4xf32>
}
