//! The examples, run as a user runs them.

mod finetune;
mod go_gpt;
mod go_gpt_stops;
mod manual;
mod whole_jobs;

use std::process::Command;

fn printed(program: &str, arguments: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output =
        Command::new(program).args(arguments).env_clear().current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(arguments.iter().all(|file| folder.path().join(file).exists()));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_dataset_of_one_s_own_resumes() {
    let printed = printed(env!("CARGO_BIN_EXE_own_dataset"), &[]);
    let [steps, first, second, resumed] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    assert!(
        steps.starts_with("25 steps") && second[9..] == resumed[9..] && first[9..] != second[9..],
        "{printed}"
    );
}

#[test]
fn a_scene_source_of_one_s_own_gives_every_scene() {
    assert!(
        printed(env!("CARGO_BIN_EXE_own_scenes"), &["sheet.png"])
            .ends_with("\n40 scenes in the epoch\n")
    );
}

#[test]
fn the_knocked_out_gene_s_attention_changes_most() {
    assert!(printed(env!("CARGO_BIN_EXE_attention_cache"), &["cache"]).starts_with("gene 7 "));
}

#[test]
fn every_batch_of_the_mix_has_seven_of_one_and_three_of_the_other() {
    let printed = printed(env!("CARGO_BIN_EXE_mix"), &[]);
    let counts = |line: &str| ["sentence", "let"].map(|word| line.matches(word).count());
    assert_eq!(printed.lines().map(counts).collect::<Vec<_>>(), [[7, 3]; 3]);
}

#[test]
fn the_manual_has_the_table_that_compares_the_orders() {
    let table = printed(env!("CARGO_BIN_EXE_compare_orders"), &[]);
    assert!(include_str!("../../../docs/reference/loader.md").contains(&table), "{table}");
}
