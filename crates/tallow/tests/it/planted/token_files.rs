use std::ops::Range;

use tallow_loader::Rng;

use super::Found;
use crate::Folder;

/// Part of one endless text, whose documents end in 0.
fn text(tokens: Range<u64>) -> impl Iterator<Item = u16> {
    tokens
        .map(|place| if place % 77 == 76 { 0 } else { 1 + Rng::new(&[place]).below(50_000) as u16 })
}

fn with_val(val: Range<u64>) -> Folder {
    let folder = Folder::new();
    folder.write_ids("web/train.bin", text(0..40_000));
    folder.write_ids("web/val.bin", text(val));
    folder
}

fn check(folder: &Folder, flags: &str, name: &str) -> Found {
    Found::by(folder, "tokens", &format!("--seq-len 256 {flags}"), name)
}

#[test]
fn sound_files_pass_every_check_that_go_has() {
    let folder = with_val(50_000..54_000);
    let names = |line: &str| {
        let report = folder.json(&format!("check {line} --steps 12 --deny-warnings")).remove(0);
        let checks = report["checks"].as_array().unwrap().iter();
        Vec::from_iter(checks.map(|check| format!("{} {}", check["name"], check["status"])))
    };
    assert_eq!(names("tokens"), names("go"));
    let flags = "--tokens web --dtype u16 --eos 0 --deny-warnings";
    check(&folder, flags, "data").is_clean(&["156 of train, 15 of val"]);
    check(&folder, &format!("{flags} --pack fit"), "labels").is_clean(&["hides the padding"]);
}

#[test]
fn a_wrong_type_fails_and_a_wrong_eos_is_a_warning() {
    let folder = with_val(50_000..54_000);
    folder.write_ids("wide.bin", text(0..4000).flat_map(|id| [id, id % 2]));
    check(&folder, "--tokens web --dtype u32", "shards").fails(&["train.bin", "likely narrower"]);
    check(&folder, "--tokens wide.bin --dtype u16", "shards").fails(&["wide.bin", "likely wider"]);
    check(&folder, "--tokens wide.bin --dtype u32", "data").is_clean(&[]);
    check(&folder, "--tokens web", "shards").fails(&["`dtype`"]);
    check(&folder, "--tokens web --dtype u16 --eos 50256", "data").warns(&["50256", "`eos`"]);
}

#[test]
fn a_copy_is_found_wherever_its_rows_begin() {
    let folder = with_val(20_101..24_000);
    check(&folder, "--tokens web --dtype u16", "data").warns(&["also in train", "of web/val.bin"]);

    let folder = with_val(50_000..54_000);
    folder.write_ids("web/a.bin", text(60_000..61_001));
    folder.write_ids("web/b.bin", text(60_000..61_001));
    check(&folder, "--tokens web --dtype u16", "data").warns(&["web/b.bin", "copy"]);

    folder.write_ids("zeros.bin", [0; 4000]);
    check(&folder, "--tokens zeros.bin --dtype u16", "data").fails(&["constant", "zeros.bin"]);
}

#[test]
fn a_mix_is_held_to_its_shares() {
    let folder = with_val(50_000..54_000);
    folder.write_ids("code.bin", text(60_000..62_000));
    let flags = "--tokens web=1 --tokens code.bin=1 --dtype u16";
    check(&folder, flags, "ranks").is_clean(&["each of 163 samples once", "within one row"]);
    check(&folder, flags, "data").warns(&["repeats code.bin 11.6 times"]);
}
