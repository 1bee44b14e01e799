//! What lanes and warps do together.

use half::{bf16, f16};

use crate::card::*;
use crate::signatures::*;

fn lanes(value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..32).map(value).collect()
}

#[track_caller]
fn assert_lanes(code: &str, expected: impl Fn(u32) -> u32) {
    assert_eq!(run(code, &lanes(|lane| lane)).unwrap(), lanes(expected), "{code}");
}

#[test]
fn shuffles_stay_within_their_segments() {
    assert_lanes("shfl.sync.bfly.b32 %r0, %r0, 5, 31, -1;", |lane| lane ^ 5);
    assert_lanes("shfl.sync.idx.b32 %r0, %r0, 3, 0x181f, -1;", |lane| lane / 8 * 8 + 3);
    let up = |lane| if lane % 16 < 2 { lane } else { lane - 2 };
    assert_lanes("shfl.sync.up.b32 %r0, %r0, 2, 0x1000, -1;", up);
    let down = "shfl.sync.down.b32 %r0|%p0, %r0, 2, 31, -1; @!%p0 mov.u32 %r0, 99;";
    assert_lanes(down, |lane| if lane < 30 { lane + 2 } else { 99 });
}

#[test]
fn votes_and_reductions_see_every_lane() {
    let few = "setp.lt.u32 %p0, %r0, 3;";
    assert_lanes(&format!("{few} vote.sync.ballot.b32 %r0, !%p0, -1;"), |_| !7);
    assert_lanes(
        &format!("{few} vote.sync.any.pred %p0, %p0, -1; selp.b32 %r0, 1, 0, %p0;"),
        |_| 1,
    );
    assert_lanes(
        &format!("{few} vote.sync.all.pred %p0, %p0, -1; selp.b32 %r0, 1, 0, %p0;"),
        |_| 0,
    );
    assert_lanes(
        &format!("{few} @%p0 activemask.b32 %r0;"),
        |lane| if lane < 3 { 7 } else { lane },
    );
    assert_lanes("redux.sync.add.u32 %r0, %r0, -1;", |_| 496);
    assert_lanes("sub.s32 %r0, %r0, 4; redux.sync.max.s32 %r0, %r0, -1;", |_| 27);
    assert_lanes("shr.u32 %r0, %r0, 2; match.any.sync.b32 %r0, %r0, -1;", |lane| {
        15 << (lane / 4 * 4)
    });
}

#[test]
fn a_barrier_counts_the_votes_of_a_whole_block() {
    let count = "setp.ge.u32 %p0, %thread, 30; bar.red.popc.u32 %r0, 0, %p0;";
    assert_eq!(run(count, &[0; 70]).unwrap(), [40; 70]);
    let any = "setp.eq.u32 %p0, %thread, 69; bar.red.or.pred %p0, 0, %p0; selp.b32 %r0, 1, 0, %p0;";
    assert_eq!(run(any, &[0; 70]).unwrap(), [1; 70]);
}

#[test]
fn lanes_meet_again_after_loops_and_detours() {
    // The odd lanes' detour lies after the shuffle, so the even lanes reach that first.
    let code = "
        mov.u32 %r1, 0;
    again:
        add.u32 %r1, %r1, 2;
        sub.s32 %r0, %r0, 1;
        setp.ge.s32 %p0, %r0, 0;
        @%p0 bra again;
        and.b32 %r2, %thread, 1;
        setp.eq.u32 %p0, %r2, 1;
        @%p0 bra detour;
    meet:
        shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;
        bra done;
    detour:
        add.u32 %r1, %r1, 100;
        bra meet;
    done:";
    assert_lanes(code, |lane| 2 * ((lane ^ 1) + 1) + 100 * (1 - lane % 2));
}

#[test]
fn a_predicate_that_other_lanes_never_set_guards_only_its_own() {
    let code = "
        setp.lt.u32 %p0, %thread, 16;
        @%p0 bra done;
        setp.eq.u32 %p1, %thread, 20;
        @%p1 mov.u32 %r0, 99;
    done:";
    assert_lanes(code, |lane| if lane == 20 { 99 } else { lane });
}

#[test]
fn atomics_give_each_lane_what_it_found() {
    let shared = ".shared .u32 total; st.shared.u32 [total], 5;";
    assert_lanes(&format!("{shared} atom.shared.add.u32 %r0, [total], 2;"), |lane| 5 + 2 * lane);
    let swap = format!("{shared} atom.shared.cas.b32 %r0, [total], %thread, 9;");
    assert_lanes(&swap, |lane| if lane <= 5 { 5 } else { 9 });
    let least = "neg.s32 %r1, %r0; red.shared.min.s32 [total], %r1; ld.shared.u32 %r0, [total];";
    assert_lanes(&format!("{shared} {least}"), |_| (-31_i32).cast_unsigned());
}

#[test]
fn an_asynchronous_copy_lands_only_when_it_is_awaited() {
    let two_groups = "
        .shared .align 16 .b8 tile[256];
        mov.u32 %r1, tile;
        mad.lo.u32 %r1, %thread, 4, %r1;
        cp.async.ca.shared.global [%r1], [%own], 4;
        cp.async.commit_group;
        cp.async.ca.shared.global [%r1+128], [%second], 4, 0;
        cp.async.commit_group;";
    let after =
        |wait: &str, offset: u32| format!("{two_groups} {wait} ld.shared.u32 %r0, [%r1+{offset}];");
    assert_lanes(&after("", 0), |_| u32::MAX);
    assert_lanes(&after("cp.async.wait_group 1;", 0), |lane| lane);
    assert_lanes(&after("cp.async.wait_group 1;", 128), |_| u32::MAX);
    assert_lanes(&after("cp.async.wait_all;", 128), |_| 0);
}

#[test]
fn bank_conflicts_follow_a_cards_rules() {
    let conflicts = |access: &str, stride: u32| {
        let before = count("bank_conflicts:kernel");
        let address = format!("mov.u32 %r1, tile; mad.lo.u32 %r1, %thread, {stride}, %r1;");
        run(&format!(".shared .align 128 .b8 tile[8192]; {address} {access}"), &[0; 32]).unwrap();
        count("bank_conflicts:kernel") - before
    };
    let word = "ld.shared.u32 %r0, [%r1];";
    assert_eq!([0, 4, 8, 128, 132].map(|stride| conflicts(word, stride)), [0, 0, 1, 31, 0]);
    assert_eq!(conflicts("st.shared.u16 [%r1], 0;", 2), 0);
    let pair = "st.shared.u64 [%r1], %own;";
    assert_eq!([8, 16].map(|stride| conflicts(pair, stride)), [0, 2]);
    let matrices = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r1];";
    assert_eq!([16, 128, 144].map(|stride| conflicts(matrices, stride)), [0, 28, 0]);
}

/// Multiplies the 16 × 16 by the 16 × 8 that follows it, both stored by rows, and adds 0.5.
const PRODUCT: &str = "
    .shared .align 16 .b8 tile[768];
    mov.u32 %r0, tile;
    mad.lo.u32 %r1, %thread, 16, %r0;
    mad.wide.u32 %d0, %thread, 16, %first;
    cp.async.cg.shared.global [%r1], [%d0], 16;
    setp.lt.u32 %p0, %thread, 16;
    @%p0 cp.async.cg.shared.global [%r1+512], [%d0+512], 16;
    cp.async.wait_all;
    bar.warp.sync -1;

    and.b32 %r2, %thread, 15;
    and.b32 %r3, %thread, 16;
    mad.lo.u32 %r2, %r2, 32, %r3;
    add.u32 %r2, %r2, %r0;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r2];
    ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r8, %r9}, [%r1+512];
    mov.f32 %r10, 0f3F000000;
    mma.sync.aligned.m16n8k16.row.col.f32.HALF.HALF.f32
        {%r10, %r11, %r12, %r13}, {%r4, %r5, %r6, %r7}, {%r8, %r9}, {%r10, %r10, %r10, %r10};

    mad.wide.u32 %d0, %thread, 8, %second;
    st.global.v2.f32 [%d0], {%r10, %r11};
    st.global.v2.f32 [%d0+256], {%r12, %r13};";

#[test]
fn tensor_cores_give_the_dense_product() {
    let values: Vec<f32> = (0..384).map(|index| (index * index % 23) as f32 - 11.0).collect();
    let (left, right) = values.split_at(256);
    let element = |row: usize, column: usize| -> f32 {
        (0..16).map(|depth| left[16 * row + depth] * right[8 * depth + column]).sum()
    };
    let expected: Vec<f32> = (0..128).map(|index| element(index / 8, index % 8) + 0.5).collect();

    let as_bf16: Vec<u16> = values.iter().map(|&value| bf16::from_f32(value).to_bits()).collect();
    let as_f16: Vec<u16> = values.iter().map(|&value| f16::from_f32(value).to_bits()).collect();
    for (half, factors) in [("bf16", as_bf16), ("f16", as_f16)] {
        let card = Card::open();
        let product = kernel(&PRODUCT.replace("HALF", half)).unwrap();
        let result = card.stream.allocate(512);
        card.stream
            .launch(product, Shape::block(32), [card.stream.upload(&factors), result])
            .unwrap();
        assert_eq!(card.stream.download::<f32>(result, 128).unwrap(), expected);
    }
    assert_eq!(count("mma"), 2);
}

#[test]
fn dynamic_shared_memory_follows_the_static() {
    let card = Card::open();
    let body = "
        .shared .u32 fixed;
        st.shared.u32 [fixed], 1;
        st.shared.u32 [dynamic+12], 2;
        ld.shared.u32 %r0, [fixed];
        ld.shared.u32 %r1, [dynamic];
        st.global.v2.u32 [%first], {%r0, %r1};";
    let text = kernel_text("kernel", ".extern .shared .align 16 .b8 dynamic[];", body);
    let kernel = load(&text, "kernel").unwrap();
    let result = card.stream.allocate(8);
    card.stream.launch(kernel, Shape { shared_bytes: 16, ..Shape::block(1) }, [result, 0]).unwrap();
    assert_eq!(card.stream.download::<u32>(result, 2).unwrap(), [1, u32::MAX]);
    card.stream.launch(kernel, Shape { shared_bytes: 12, ..Shape::block(1) }, [result, 0]).unwrap();
    assert_names(card.stream.wait(), "out of bounds");
}

#[test]
fn the_end_of_a_grid_can_be_run_alone() {
    let card = Card::open();
    let number_blocks = kernel("mad.wide.u32 %d0, %block, 4, %first; st.global.u32 [%d0], %block;");
    let numbers = card.stream.upload(&[9_u32; 5]);
    tallow_emulator_last_blocks(2);
    let shape = Shape { grid: [5, 1], ..Shape::block(1) };
    card.stream.launch(number_blocks.unwrap(), shape, [numbers, 0]).unwrap();
    assert_eq!(card.stream.download::<u32>(numbers, 5).unwrap(), [9, 9, 9, 3, 4]);
    assert_eq!([count("blocks"), count("launches"), count("launches:kernel")], [2, 1, 1]);
}
