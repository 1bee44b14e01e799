//! The emulator's parser and decoder of PTX.

use std::path::Path;

const KERNEL: &str = r#"// Each kind of statement and operand.
.version 9.0
.target sm_90
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.global .align 4 .b8 table[4] = {1, 2, 0x3, 04};
.extern .func __assertfail(.param .b64 message);
.func (.param .b32 result) halve(.param .b32 value) {
    .reg .f32 %f;
    ld.param.f32 %f, [value+0];
    mul.rz.ftz.f32 %f, %f, 0f3F000000;
    st.param.f32 [result], %f;
    ret;
}
.visible .entry kernel(.param .u64 .ptr .align 1 out, .param .align 8 .b8 pair[16]) .maxntid 128, 1, 1 {
    .reg .pred %p<2>;
    .reg .b16 %h<2>;
    .reg .b32 %r<8>;
    .reg .b64 %d<2>;
    .shared .align 16 .b8 tile[256];
    .local .align 8 .b8 depot[16];
    .loc 1 2 3
    ld.param.v2.u64 {%d0, %d1}, [pair];
    ld.global.nc.s8 %r0, [table+1];
again: /* a loop */
    .pragma "nounroll";
    mad.wide.u32 %d1, %tid.x, 4, %d0;
    madc.hi.cc.u32 %r1, %r0, -3, %r1;
    bfi.b64 %d1, %d0, %d1, 3, %r0;
    lop3.b32 %r1, %r0, %r1, %r2, 0x96;
    setp.ltu.and.f64 %p0, %d0, 0d3FF0000000000000, !%p1;
    @!%p0 bra.uni again;
    mov.b32 {%h0, _}, %r1;
    cvt.rzi.s16.bf16 %h1, %h0;
    cvt.rn.f16x2.f32 %r2, %r0, 1.5;
    fma.rn.f16x2 %r2, %r2, %r2, %r1;
    { .param .b32 a; .param .b32 b; call.uni (b), halve, (a); }
    cp.async.cg.shared.global [tile+16], [%d1+-16], 16, %r0;
    cp.async.wait_group 0;
    bar.red.or.pred %p1, 0, %p0;
    @%p1 shfl.sync.bfly.b32 %r3|%p0, %r2, 1, 31, -1;
    ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r4, %r5}, [dynamic];
    mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
        {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, {%r4, %r5}, {%r0, %r1, %r2, %r3};
    atom.global.cas.b32 %r0, [%d0], %r1, %r2;
    st.local.u64 [depot+8], %d1;
}
"#;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![KERNEL.into()]
}

pub(crate) fn kernels(input: &[u8], _: &Path) -> Option<()> {
    let kernels = tallow_emulator::check_ptx(&String::from_utf8_lossy(input)).ok()?;
    kernels.iter().all(Result::is_ok).then_some(())
}
