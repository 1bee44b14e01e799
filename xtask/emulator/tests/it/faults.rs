//! Each detector names a planted fault, and passes the same kernel without it.

use std::thread;

use crate::card::*;
use crate::signatures::*;

const WARP: [u32; 32] = [0; 32];
const TWO_WARPS: [u32; 64] = [0; 64];

/// `%r1` is this thread's word of shared memory, and `%r2` that of a thread in the other warp.
const SHARED: &str = "
    .shared .align 16 .b8 tile[256];
    mov.u32 %r3, tile;
    mad.lo.u32 %r1, %thread, 4, %r3;
    xor.b32 %r2, %thread, 32;
    mad.lo.u32 %r2, %r2, 4, %r3;";

#[test]
fn names_an_access_outside_an_allocation() {
    let past_end = run("ld.global.u32 %r0, [%own+4];", &WARP);
    assert_names(
        past_end,
        "read of 4 bytes by thread 31, at byte 128 of an allocation of 128 bytes",
    );
    let before_start = run("st.global.u32 [%own+-4], %r0;", &WARP);
    assert_names(before_start, "out of bounds: write of 4 bytes by thread 0, at byte -4");
    assert_names(run("ld.global.u32 %r0, [%first+128];", &WARP), "out of bounds");
    assert_names(run("ld.global.u32 %r0, [%second];", &WARP), "in no allocation");
    assert!(run("ld.global.u32 %r0, [%first+124];", &WARP).is_ok());
}

#[test]
fn names_an_access_outside_shared_or_local_memory() {
    let shared = run(&format!("{SHARED} ld.shared.u32 %r0, [%r1+4];"), &TWO_WARPS);
    assert_names(shared, "byte 256 of shared memory of 256 bytes");
    let local = run(".local .align 4 .b8 depot[16]; st.local.u32 [depot+16], %r0;", &WARP);
    assert_names(local, "byte 16 of local memory");
}

#[test]
fn names_a_use_of_freed_memory() {
    let card = Card::open();
    let freed = card.stream.upload(&WARP);
    checked(cuMemFreeAsync(freed, card.stream.0)).unwrap();
    card.stream.upload(&WARP);
    let reader = kernel("ld.global.u32 %r0, [%own];").unwrap();
    card.stream.launch(reader, Shape::block(32), [freed, 0]).unwrap();
    assert_names(card.stream.wait(), "in no allocation");
}

#[test]
fn names_a_misaligned_access() {
    let vector = run("ld.global.v2.u32 {%r0, %r1}, [%first+4];", &WARP);
    assert_names(vector, "misaligned: thread 0 uses 8 bytes");
    assert!(run("ld.global.v2.u32 {%r0, %r1}, [%first+8];", &WARP).is_ok());
}

#[test]
fn names_a_race_in_shared_memory() {
    let write = "st.shared.u32 [%r1], %thread;";
    let read = "ld.shared.u32 %r0, [%r2];";
    let barrier = "bar.sync 0;";
    assert_names(
        run(&format!("{SHARED} {write} {read}"), &TWO_WARPS),
        "race: write of shared byte 128",
    );
    let only = |warp: u32| format!("shr.u32 %r4, %thread, 5; setp.eq.u32 %p0, %r4, {warp}; @%p0");
    let read_early = run(&format!("{SHARED} {} {write} {read}", only(0)), &TWO_WARPS);
    assert_names(read_early, "read of shared byte 0, with no barrier after another warp's write");
    let overwritten = format!("{SHARED} {write} {barrier} {read} {} {write}", only(1));
    assert_names(run(&overwritten, &TWO_WARPS), "with no barrier after another warp's read");

    let sound = run(&format!("{SHARED} {write} {barrier} {read} {barrier} {write}"), &TWO_WARPS);
    assert_eq!(sound.unwrap(), Vec::from_iter((32..64).chain(0..32)));
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let clear = "st.shared.u32 [%r1], 0;";
    let add = "atom.shared.add.u32 %r4, [tile], 1;";
    let read = "ld.shared.u32 %r0, [tile];";
    let sound = run(&format!("{SHARED} {clear} bar.sync 0; {add} bar.sync 0; {read}"), &TWO_WARPS);
    assert_eq!(sound.unwrap(), [64; 64]);
    let racy = run(&format!("{SHARED} {clear} bar.sync 0; {add} {read}"), &TWO_WARPS);
    assert_names(racy, "race: atomic update");
}

#[test]
fn memory_that_was_never_set_holds_nan() {
    let shared = run(&format!("{SHARED} ld.shared.u32 %r0, [%r1];"), &WARP).unwrap();
    assert!(shared.into_iter().map(f32::from_bits).all(f32::is_nan));
    let card = Card::open();
    let global = card.stream.download::<f64>(card.stream.allocate(64), 8).unwrap();
    assert!(global.into_iter().all(f64::is_nan));
}

#[test]
fn names_a_warp_that_has_diverged() {
    let halves = |members: &str| {
        format!(
            "setp.lt.u32 %p0, %thread, 16;
            selp.b32 %r1, 0xffff, 0xffff0000, %p0;
            @%p0 shfl.sync.bfly.b32 %r0, %thread, 1, 31, {members};
            @!%p0 shfl.sync.bfly.b32 %r0, %thread, 2, 31, {members};"
        )
    };
    assert_names(run(&halves("-1"), &WARP), "the warp has diverged");
    assert_eq!(run(&halves("%r1"), &WARP).unwrap()[14..18], [15, 14, 18, 19]);

    let barrier = "setp.lt.u32 %p0, %thread, 16; @%p0 bar.sync 0; @!%p0 bar.sync 0;";
    assert_names(run(barrier, &WARP), "the warp has diverged");
    let matrix = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [tile];";
    assert_names(run(&format!("{SHARED} {matrix}"), &WARP[..16]), "lanes 0xffff0000 have ended");
}

#[test]
fn a_fault_names_its_place_and_fails_every_later_call() {
    let card = Card::open();
    let trap = kernel("setp.eq.u32 %p0, %block, 2; @%p0 trap;").unwrap();
    card.stream.launch(trap, Shape { grid: [4, 1], ..Shape::block(1) }, [0, 0]).unwrap();
    assert_names(
        card.stream.wait(),
        "kernel: block [2, 0, 0]: warp 0, PTX line 17: device-side assert",
    );
    assert_eq!(cuMemAllocAsync(&mut 0, 4, card.stream.0), 710);
}

#[test]
fn refuses_the_shapes_that_a_card_refuses() {
    let card = Card::open();
    let empty = kernel("").unwrap();
    let launch = |shape| card.stream.launch(empty, shape, [0, 0]);
    assert_names(launch(Shape { grid: [0, 1], ..Shape::block(1) }), "refuse the grid [0, 1, 1]");
    assert_names(launch(Shape { grid: [1, 65536], ..Shape::block(1) }), "refuse the grid");
    assert_names(launch(Shape::block(1025)), "refuse the block [1025, 1, 1]");

    let large = Shape { shared_bytes: 50 << 10, ..Shape::block(1) };
    assert_names(launch(large), "refuse 51200 bytes of dynamic shared memory");
    checked(cuFuncSetAttribute(empty, 8, 50 << 10)).unwrap();
    launch(large).unwrap();
    assert_names(checked(cuFuncSetAttribute(empty, 8, 228 << 10)), "there is room for");

    let bounded = kernel_text("kernel", "", "").replace(")\n{", ") .maxntid 64, 1, 1 {");
    let bounded = load(&bounded, "kernel").unwrap();
    assert_names(card.stream.launch(bounded, Shape::block(96), [0, 0]), "refuse the block");
}

#[test]
fn names_a_thread_with_no_context() {
    let _card = Card::open();
    let outcome = thread::spawn(|| checked(cuMemAllocAsync(&mut 0, 4, 0))).join().unwrap();
    assert_names(outcome, "cuMemAllocAsync: this thread has no current context");
}

#[test]
fn names_what_it_does_not_know() {
    let _card = Card::open();
    assert_names(
        kernel("wgmma.fence.sync.aligned;"),
        "wgmma.fence.sync.aligned: this instruction is not",
    );
    assert_names(kernel("add.sat.s32 %r0, %r0, 1;"), "the modifier .sat is not modelled");
    assert_names(kernel("mov.u32 %r0, %clock;"), "%clock is neither declared nor modelled");
    assert_names(kernel("call vprintf, (first, second);"), "the function vprintf is not modelled");
    assert_names(load("", "kernel"), "was the module left out of the build?");
    assert_names(load(&kernel_text("kernel", "", ""), "other"), "no kernel other");
    assert_names(checked(cuProfilerStart()), "cuProfilerStart: this call is not modelled");
}

#[test]
fn ptx_is_held_to_limits() {
    let _card = Card::open();
    assert_names(kernel(&"{".repeat(100_000)), "more than 64 blocks are nested");
    assert_names(kernel(".reg .b32 %many<99999999999>;"), "is above 1048576");
    assert_names(kernel(".shared .b8 tile[49153];"), "tile ends past the 49152 bytes");
    let recursive = kernel_text("kernel", ".func again() { call again; }", "call again;");
    assert_names(load(&recursive, "kernel"), "more than 8 calls are nested");
}

#[test]
fn ptx_that_is_cut_short_anywhere_has_no_kernel() {
    let text = kernel_text("kernel", ".global .b8 table[2] = {1, 2}; /* é */", SHARED);
    for (end, _) in text.char_indices() {
        let kernels = tallow_emulator::check_ptx(&text[..end]).unwrap_or_default();
        assert!(kernels.is_empty(), "cut at {end}");
    }
    assert!(tallow_emulator::check_ptx(&text).unwrap()[0].is_ok());
}
