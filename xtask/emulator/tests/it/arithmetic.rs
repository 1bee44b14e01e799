//! Instructions of one lane. The expected values are worked out from the PTX manual.

use crate::card::*;

/// The code, the word that `%r0` starts with, and the word that it ends with.
#[track_caller]
fn assert_gives(cases: &[(&str, u32, u32)]) {
    for &(code, input, expected) in cases {
        let output = run(code, &[input]).unwrap()[0];
        assert_eq!(output, expected, "{code} made {output:#x} of {input:#x}, not {expected:#x}");
    }
}

const fn float(value: f32) -> u32 {
    value.to_bits()
}

const fn int(value: i32) -> u32 {
    value.cast_unsigned()
}

#[test]
fn integers_wrap_and_keep_their_signs() {
    assert_gives(&[
        ("sub.s32 %r0, 5, %r0;", 7, int(-2)),
        ("div.s32 %r0, %r0, 2;", int(-7), int(-3)),
        ("rem.s32 %r0, %r0, 4;", int(-7), int(-3)),
        ("div.u32 %r0, %r0, 0;", 7, u32::MAX),
        ("min.s32 %r0, %r0, 1;", int(-7), int(-7)),
        ("min.u32 %r0, %r0, 1;", int(-7), 1),
        ("abs.s32 %r0, %r0;", int(-7), 7),
        ("mul.hi.u32 %r0, %r0, 6;", 0x8000_0000, 3),
        ("mul.hi.s32 %r0, %r0, 6;", 0x8000_0000, int(-3)),
        ("mul.wide.s32 %d0, %r0, 2; mov.b64 {_, %r0}, %d0;", int(-1), u32::MAX),
        ("cvt.u16.u32 %h0, %r0; add.s16 %h0, %h0, 2; cvt.u32.u16 %r0, %h0;", 0x1_ffff, 1),
        ("cvt.u16.u32 %h0, %r0; shr.s16 %h0, %h0, 4; cvt.s32.s16 %r0, %h0;", 0x8000, int(-0x800)),
        ("add.cc.u32 %r1, %r0, 1; addc.u32 %r0, 4, 5;", u32::MAX, 10),
        ("sub.cc.u32 %r1, %r0, 1; subc.u32 %r0, 9, 5;", 0, 3),
        ("ld.global.s8 %d0, [%own]; mov.b64 {_, %r0}, %d0;", 0x80, u32::MAX),
        ("ld.global.u8 %r0, [%own+1];", 0x1234_8678, 0x86),
    ]);
}

#[test]
fn bits_move_as_the_manual_says() {
    assert_gives(&[
        ("shl.b32 %r0, %r0, 32;", 1, 0),
        ("shr.s32 %r0, %r0, 40;", int(-2), u32::MAX),
        ("popc.b32 %r0, %r0;", 0xf0f1, 9),
        ("clz.b32 %r0, %r0;", 0x1_0000, 15),
        ("brev.b32 %r0, %r0;", 6, 0x6000_0000),
        ("bfind.u32 %r0, %r0;", 0x50, 6),
        ("bfind.shiftamt.u32 %r0, %r0;", 0x50, 25),
        ("bfind.s32 %r0, %r0;", u32::MAX, u32::MAX),
        ("bfe.u32 %r0, %r0, 4, 8;", 0xabcd, 0xbc),
        ("bfe.s32 %r0, %r0, 4, 8;", 0xabcd, int(-0x44)),
        ("bfi.b32 %r0, 0xf12, %r0, 4, 8;", 0xabcd, 0xa12d),
        ("prmt.b32 %r0, %r0, 0x88776655, 0xf403;", 0x4433_2211, 0xff55_1144),
        ("shf.l.wrap.b32 %r0, %r0, 0x12, 36;", 0xa000_0000, 0x12a),
        ("shf.r.clamp.b32 %r0, %r0, 0x12, 36;", 0xa000_0000, 0x12),
        ("lop3.b32 %r0, %r0, 0xcc, 0xaa, 0x1e;", 0xf0, 0x1e),
    ]);
}

#[test]
fn floats_round_as_they_are_told() {
    const NAN: u32 = 0x7fc0_0000;
    assert_gives(&[
        // (1 + 2⁻¹²)² − 1 − 2⁻¹¹ is 2⁻²⁴ only if the product is not rounded.
        ("fma.rn.f32 %r0, %r0, %r0, 0fBF801000;", 0x3f80_0800, 0x3380_0000),
        ("add.rp.f32 %r0, %r0, 0f00800000;", float(1.0), float(1.0) + 1),
        ("add.rm.f32 %r0, %r0, 0f80800000;", float(1.0), float(1.0) - 1),
        ("add.rz.f32 %r0, %r0, 0f00800000;", float(-1.0), float(-1.0) - 1),
        ("mul.f32 %r0, %r0, 0f3F000000;", 0x0080_0000, 0x0040_0000),
        ("mul.ftz.f32 %r0, %r0, 0f3F000000;", 0x0080_0000, 0),
        ("ex2.approx.ftz.f32 %r0, %r0;", float(-3.0), float(0.125)),
        ("rsqrt.approx.f32 %r0, %r0;", float(16.0), float(0.25)),
        ("copysign.f32 %r0, %r0, 0f40000000;", float(-1.0), float(-2.0)),
        ("max.f32 %r0, %r0, 0f40000000;", NAN, float(2.0)),
        ("max.NaN.f32 %r0, %r0, 0f40000000;", NAN, NAN),
        ("setp.ne.f32 %p0, %r0, %r0; selp.b32 %r0, 1, 0, %p0;", NAN, 0),
        ("setp.neu.f32 %p0, %r0, %r0; selp.b32 %r0, 1, 0, %p0;", NAN, 1),
        ("add.bf16x2 %r0, %r0, %r0;", 0x3f80_c000, 0x4000_c080),
        ("mul.f16x2 %r0, %r0, %r0;", 0x4000_4200, 0x4400_4880),
    ]);
}

#[test]
fn conversions_round_once_and_saturate() {
    assert_gives(&[
        ("cvt.rni.s32.f32 %r0, %r0;", float(2.5), 2),
        ("cvt.rmi.s32.f32 %r0, %r0;", float(-2.5), int(-3)),
        ("cvt.rzi.u32.f32 %r0, %r0;", float(-2.5), 0),
        ("cvt.rzi.s16.f32 %r0, %r0;", float(1e9), 0x7fff),
        ("cvt.sat.f32.f32 %r0, %r0;", float(7.0), float(1.0)),
        ("cvt.rz.f32.u32 %r0, %r0;", u32::MAX, 0x4f7f_ffff),
        // Ties go to even, and the first source is the high half.
        ("cvt.rn.bf16x2.f32 %r0, %r0, 0f3F818000;", 0x3f80_8000, 0x3f80_3f82),
        ("cvt.rn.f16x2.f32 %r0, %r0, 0f33800000;", float(1e6), 0x7c00_0001),
        ("mov.b32 {%h0, %h1}, %r0; cvt.f32.f16 %r0, %h1;", 0x8001_0000, 0xb380_0000),
        ("mov.b32 {%h0, %h1}, %r0; cvt.f32.f16 %r0, %h0;", 0x7c00, float(f32::INFINITY)),
        // This is just above a tie, which a first rounding to f32 would hide.
        ("cvt.rn.bf16.f64 %h0, 0d3FF0100000000001; cvt.u32.u16 %r0, %h0;", 0, 0x3f81),
    ]);
}

#[test]
fn functions_take_arguments_and_return_early() {
    let double_if_odd = "
        .func (.param .b32 result) double_if_odd(.param .b32 value) {
            .reg .b32 %r<2>;
            .reg .pred %p;
            ld.param.b32 %r0, [value];
            st.param.b32 [result], %r0;
            and.b32 %r1, %r0, 1;
            setp.eq.u32 %p, %r1, 0;
            @%p ret;
            add.u32 %r0, %r0, %r0;
            st.param.b32 [result], %r0;
        }";
    let call = "{
        .param .b32 argument;
        .param .b32 returned;
        st.param.b32 [argument], %r0;
        call.uni (returned), double_if_odd, (argument);
        ld.param.b32 %r0, [returned];
    }";
    assert_eq!(run_with(double_if_odd, call, &[1, 2, 3, 4]).unwrap(), [2, 2, 6, 4]);
}

#[test]
fn tables_parameters_and_local_memory_can_be_indexed() {
    let table = ".const .align 4 .u32 squares[4] = {0, 1, 4, 9};";
    let look_up = "mov.u64 %d0, squares; mad.wide.u32 %d0, %r0, 4, %d0; ld.const.u32 %r0, [%d0];";
    assert_eq!(run_with(table, look_up, &[3, 0, 2]).unwrap(), [9, 0, 4]);

    let through_generic_address = "
        mov.u64 %d0, first;
        cvta.param.u64 %d0, %d0;
        ld.u64 %d0, [%d0];
        ld.u32 %r0, [%d0+4];";
    assert_eq!(run(through_generic_address, &[5, 6]).unwrap(), [6, 6]);

    let own_array = "
        .local .align 8 .b8 depot[8];
        st.local.v2.u32 [depot], {%thread, 100};
        mov.u64 %d0, depot;
        mad.wide.u32 %d0, %r0, 4, %d0;
        ld.local.u32 %r0, [%d0];";
    assert_eq!(run(own_array, &[0, 1, 0]).unwrap(), [0, 100, 2]);
}
