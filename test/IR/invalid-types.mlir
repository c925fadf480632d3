// RUN: llm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unknown scheme 'q5'; the schemes are q4_0, q8_0,}}
func.func private @f(!llm.quantized<4x4, q5>)

// -----

// expected-error @below {{the rule cast needs f16, bf16 or f32 elements, but has 'i8'}}
func.func private @f(!llm.quantized<4x4, element = i8, rule = cast>)

// -----

// expected-error @below {{the rule cast takes no group, scale or zero point}}
func.func private @f(!llm.quantized<4x4, element = f16, group = 32, rule = cast>)

// -----

// expected-error @below {{codes must be i2 to i8, but are 'i1'}}
func.func private @f(!llm.quantized<4x4, element = i1, group = 32, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{codes must be i2 to i8, but are 'i9'}}
func.func private @f(!llm.quantized<4x4, element = i9, group = 32, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{codes must be i2 to i8, but are 'index'}}
func.func private @f(!llm.quantized<4x4, element = index, group = 32, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{the group must be a multiple of 4 up to 256, but is 0}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 0, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{the group must be a multiple of 4 up to 256, but is 6}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 6, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{the group must be a multiple of 4 up to 256, but is 260}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 260, scale = f16, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{scales must be f16, bf16 or f32}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f64, zero_point = 8, rule = signed_peak>)

// -----

// expected-error @below {{scales must be f16, bf16 or f32}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, rule = abs_max>)

// -----

// expected-error @below {{the zero point must be from 1 to 127, but is 0}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f16, zero_point = 0, rule = signed_peak>)

// -----

// expected-error @below {{with zero point 8 the codes do not fit in 'i4'}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f16, zero_point = 8, rule = abs_max>)

// -----

// expected-error @below {{with zero point 16 the codes do not fit in 'i4'}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f16, zero_point = 16, rule = signed_peak>)

// -----

// expected-error @below {{code - zero_point must be at most 127, but reaches 128}}
func.func private @f(!llm.quantized<4x4, element = i8, group = 32, scale = f16, zero_point = 127, rule = signed_peak>)

// -----

// expected-error @below {{expected 2 sizes, but got 3}}
func.func private @f(!llm.quantized<4x4x4, q4_0>)

// -----

// expected-error @below {{expected static shape}}
func.func private @f(!llm.quantized<?x4, q4_0>)

// -----

// expected-error @below {{the number of rows must be from 1 to 16777216, but is 16777217}}
func.func private @f(!llm.quantized<16777217x4, q4_0>)

// -----

// expected-error @below {{the number of columns must be from 1 to 16777216, but is 0}}
func.func private @f(!llm.quantized<4x0, q4_0>)

// -----

// expected-error @below {{the number of columns must be from 1 to 65536, but is 65537}}
func.func private @f(!llm.quantized<16777216x65537, q4_0>)

// -----

// expected-error @below {{a cache holds f16, bf16, f32 or i8, not 'ui8'}}
func.func private @f(!llm.kv_cache<1x16xui8, page_size = 32>)

// -----

// expected-error @below {{an int8 cache needs a head size that is a multiple of 16, but has 24}}
func.func private @f(!llm.kv_cache<1x24xi8, page_size = 32>)

// -----

// expected-error @below {{an int8 cache needs a page size of at least 32, but has 16}}
func.func private @f(!llm.kv_cache<1x16xi8, page_size = 16>)

// -----

// expected-error @below {{the page size must be a power of two up to 256, but is 0}}
func.func private @f(!llm.kv_cache<1x4xf16, page_size = 0>)

// -----

// expected-error @below {{the page size must be a power of two up to 256, but is 24}}
func.func private @f(!llm.kv_cache<1x4xf16, page_size = 24>)

// -----

// expected-error @below {{the page size must be a power of two up to 256, but is 512}}
func.func private @f(!llm.kv_cache<1x4xf16, page_size = 512>)

// -----

// expected-error @below {{the number of heads must be from 1 to 16777216, but is 0}}
func.func private @f(!llm.kv_cache<0x4xf16, page_size = 4>)

// -----

// expected-error @below {{the head size must be from 1 to 1024, but is 1025}}
func.func private @f(!llm.kv_cache<1x1025xf16, page_size = 4>)

// -----

// expected-error @below {{offsets and subgroups need the rule given}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f16, offset = f16, rule = signed_peak>)

// -----

// expected-error @below {{offsets must be ui8 or of the scale type, and take the place of a zero point}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 32, scale = f16, zero_point = 8, offset = f16, rule = given>)

// -----

// expected-error @below {{the group a multiple of 4 subgroups}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 64, scale = f16, zero_point = 8, subgroup = 32, factor = ui6, rule = given>)

// -----

// expected-error @below {{subgroups need factors of ui2 to ui8 or si2 to si8}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 64, scale = f16, zero_point = 8, subgroup = 16, rule = given>)

// -----

// expected-error @below {{subgroups need codes of at most 7 bits}}
func.func private @f(!llm.quantized<4x4, element = i8, group = 64, scale = f16, zero_point = 128, subgroup = 16, factor = si8, rule = given>)

// -----

// expected-error @below {{with subgroups, offsets must be floats with unsigned factors}}
func.func private @f(!llm.quantized<4x4, element = i4, group = 64, scale = f16, offset = ui8, subgroup = 16, factor = ui4, rule = given>)
