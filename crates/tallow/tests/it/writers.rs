//! Every command that writes, put through the same mishaps.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tallow_tfrecord::Compression;

use crate::faults::{cut_short, visible};
use crate::{Folder, Outcome};

#[derive(Clone, Copy)]
struct Writer {
    /// What is written first.
    old: &'static str,
    /// What then replaces it.
    new: &'static str,
    /// The folder that holds the output.
    out: &'static str,
    /// For an output of several entries, a command that reads it whole.
    reader: Option<&'static str>,
    /// Where a user's own file would be lost.
    foreign: Option<&'static str>,
    /// Commands that name an input as the output.
    over_input: &'static [&'static str],
}

const PLAIN: Writer =
    Writer { old: "", new: "", out: "out", reader: None, foreign: None, over_input: &[] };

const WRITERS: [Writer; 14] = [
    Writer {
        old: "scenes prepare scene --out out/store --size 4x4",
        new: "scenes prepare scene --out out/store --size 20x20",
        out: "out/store",
        foreign: Some("out/store/notes.txt"),
        over_input: &[
            "scenes prepare scene --out scene --size 4x4",
            "scenes prepare scene --out . --size 4x4",
        ],
        ..PLAIN
    },
    Writer {
        old: "cells prepare screen.h5ad --out out/store",
        new: "cells prepare screen.h5ad --out out/store --condition _index",
        foreign: Some("out/store/obs/leiden/zarr.json"),
        over_input: &[
            "cells prepare screen.h5ad --out screen.h5ad",
            "cells prepare screen.h5ad --out attention",
            "cells prepare screen.h5ad --out .",
            "cells prepare screen.h5ad --out new/../screen.h5ad",
        ],
        ..PLAIN
    },
    Writer {
        old: "go pack games.sgf --out out --seq-len 900",
        new: "go pack games.sgf --out out --seq-len 3000",
        reader: Some("go batches out --batch-size 1"),
        foreign: Some("out/train/notes.txt"),
        over_input: &["go pack games.sgf --out go"],
        ..PLAIN
    },
    Writer {
        old: "tokens convert a.parquet --out out/chats",
        new: "tokens convert b.parquet --out out/chats",
        reader: Some("tokens batches out --seq-len 1 --batch-size 1"),
        foreign: Some("out/chats.idx"),
        over_input: &["tokens convert a.parquet --out web/train"],
        ..PLAIN
    },
    Writer {
        old: "tokens convert b.parquet --out out/chats",
        new: "tokens convert a.parquet --out out/chats",
        reader: Some("tokens batches out/chats --seq-len 1 --batch-size 1"),
        ..PLAIN
    },
    Writer {
        old: "tokens convert chats.jsonl --out out/chats --tokenizer tokenizer",
        new: "tokens convert texts.txt --out out/chats --tokenizer tokenizer",
        reader: Some("tokens batches out --seq-len 15 --batch-size 1 --pack concat"),
        foreign: Some("out/chats.idx"),
        over_input: &["tokens convert texts.txt --out web/train --tokenizer tokenizer"],
        ..PLAIN
    },
    Writer {
        old: "records convert go/train/a.tfrecord --out out/shard --compression gzip",
        new: "records convert go/train/a.tfrecord --out out/shard --compression none",
        foreign: Some("out/shard"),
        over_input: &["records convert go/train/a.tfrecord --out link"],
        ..PLAIN
    },
    Writer {
        old: "delta import attention --out out/cache",
        new: "delta import attention --out out/cache --f32",
        foreign: Some("out/cache"),
        over_input: &["delta import attention --out attention/cells.txt"],
        ..PLAIN
    },
    Writer {
        old: "go batches go --batch-size 1 --limit 1 --save-cursor out/cursor",
        new: "go batches go --batch-size 1 --limit 2 --save-cursor out/cursor",
        foreign: Some("out/cursor"),
        over_input: &[
            "go batches go --save-cursor link",
            "go batches go --config job.toml --save-cursor job.toml",
        ],
        ..PLAIN
    },
    Writer {
        old: "runs compare example --html out/page.html",
        new: "runs compare example --html out/page.html --log",
        foreign: Some("out/page.html"),
        over_input: &["runs compare example --html journal"],
        ..PLAIN
    },
    Writer {
        old: "scenes batches scene --bucket 4x4:1+1:1 --png out",
        new: "scenes batches scene --bucket 8x8:1+1:1 --png out",
        foreign: Some("out/batch-00000.png"),
        ..PLAIN
    },
    Writer {
        old: "list-files web",
        new: "list-files web",
        out: "web",
        foreign: Some("web/tallow.files"),
        ..PLAIN
    },
    Writer {
        old: "records index go",
        new: "records index go",
        out: "go",
        foreign: Some("go/tallow.index"),
        ..PLAIN
    },
    Writer {
        old: "runs export example --format tensorboard --out out",
        new: "runs export example --format tensorboard --out out",
        ..PLAIN
    },
];

pub fn with_inputs() -> Folder {
    let folder = Folder::new();
    folder
        .write("games.sgf", String::from_iter(('a'..='s').map(|x| format!("(;B[{x}a];W[b{x}])"))));
    folder.write_shard("go/train/a.tfrecord", Compression::None, (0..200).map(|n| vec![n; 3]));
    crate::cells::write_screen(&folder, ["a", "b", "c"], 300);
    crate::scenes::write_scene(&folder, "scene", 3);
    crate::cells::write_attention(&folder);
    folder.write("attention/cells.txt", ["a", "b", "c"].map(|name| name.repeat(900)).join("\n"));
    folder.write("a.parquet", include_bytes!("../../../../fixtures/tokens/labels.parquet"));
    folder.write("b.parquet", include_bytes!("../../../../fixtures/tokens/wide.parquet"));
    folder.write("texts.txt", "a b c\n".repeat(150));
    let chat = r#"{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}"#;
    folder.write("chats.jsonl", [chat; 9].join("\n"));
    let tokenizer = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/tokenizer");
    for file in tallow_files::list(&tokenizer).unwrap() {
        let name = Path::new("tokenizer").join(file.file_name().unwrap());
        folder.write(name.to_str().unwrap(), std::fs::read(file).unwrap());
    }
    folder.write_ids("web/train.bin", (0..400).map(|id| id % 7));
    let runs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/release-2/runs");
    let run = &tallow_files::list(&runs).unwrap()[0];
    let journal = Path::new("tallow-runs").join(run.file_name().unwrap()).join("journal");
    folder.write(journal.to_str().unwrap(), std::fs::read(run.join("journal")).unwrap());
    std::os::unix::fs::symlink(journal, folder.path("journal")).unwrap();
    std::os::unix::fs::symlink("go/train/a.tfrecord", folder.path("link")).unwrap();
    folder.write("job.toml", "[go]");
    folder
}

impl Writer {
    /// What a reader gets of the output.
    fn result(&self, folder: &Folder) -> String {
        match self.reader {
            Some(line) => format!("{:?}", folder.json(line)),
            None => format!("{:?}", visible(folder, self.out)),
        }
    }

    /// Of the old output and of the new. It leaves the new.
    fn results(&self, folder: &Folder) -> [String; 2] {
        let results = [self.old, self.new].map(|line| {
            folder.json(line);
            self.result(folder)
        });
        assert_eq!(results[0] == results[1], self.old == self.new, "{}", self.new);
        results
    }
}

#[test]
fn a_kill_or_a_full_disk_at_any_block_leaves_the_old_output() {
    for writer @ Writer { old, new, out, .. } in WRITERS {
        for is_killed in [true, false] {
            let folder = with_inputs();
            let [_, expected] = writer.results(&folder);
            folder.json(old);
            let before = visible(&folder, out);
            let mut blocks = 0;
            while let outcome = cut_short(&folder, new, blocks, is_killed)
                && outcome.status != 0
            {
                assert!(visible(&folder, out) == before, "{new}, at block {blocks}");
                let names_output = outcome.status == 1 && outcome.stderr.contains(out);
                assert!(is_killed || names_output, "{new}: {}", outcome.stderr);
                blocks += 1;
            }
            assert!(blocks > 0 && writer.result(&folder) == expected, "{new}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_or_ctrl_c_at_any_step_of_the_commit_leaves_the_old_output_or_the_new() {
    let built = Folder::new();
    let shim = built.path("signal_at.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/signal_at.c");
    let compiled =
        Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&shim).status();
    assert!(compiled.unwrap().success());

    for writer @ Writer { old, new, .. } in WRITERS {
        let folder = with_inputs();
        let results = writer.results(&folder);
        for signal in [signal_hook::consts::SIGKILL, signal_hook::consts::SIGINT] {
            // Past these come only the removals of a replaced store's files.
            const MOST_STEPS: u32 = 24;
            for step in 0..MOST_STEPS {
                folder.json(old);
                let mut command = folder.command(new);
                command.env("LD_PRELOAD", &shim);
                command.env("SIGNAL", signal.to_string()).env("SIGNAL_AT", step.to_string());
                let status = Outcome::of(&mut command).status;
                assert!(
                    results.contains(&writer.result(&folder)),
                    "{new}: {signal} at step {step}"
                );
                if status == 0 {
                    assert!(
                        step > 0 || signal != signal_hook::consts::SIGKILL,
                        "{new} was never killed"
                    );
                    break;
                }
            }
        }
        folder.json(new);
        assert!(writer.result(&folder) == results[1], "{new}");
    }
}

#[test]
fn of_two_writers_at_once_one_result_stands_whole() {
    for writer in WRITERS {
        let folder = with_inputs();
        let results = writer.results(&folder);
        for _ in 0..10 {
            let racers = [writer.old, writer.new].map(|line| {
                folder.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
            });
            let outputs = racers.map(|racer| racer.wait_with_output().unwrap());
            for output in outputs.iter().filter(|output| !output.status.success()) {
                assert!(String::from_utf8_lossy(&output.stderr).contains("another"), "{output:?}");
            }
            assert!(outputs.iter().any(|output| output.status.success()));
            assert!(results.contains(&writer.result(&folder)), "{}", writer.new);
        }
    }
}

#[test]
fn a_user_s_file_in_an_output_is_never_lost() {
    for Writer { old, new, foreign, .. } in WRITERS {
        let Some(foreign) = foreign else { continue };
        let folder = with_inputs();
        folder.json(old);
        folder.write(foreign, "my notes");
        let before = visible(&folder, "");
        assert_eq!(folder.run(new).status, 1, "{new}");
        assert!(visible(&folder, "") == before, "{new}");
    }
}

#[test]
fn no_command_writes_over_its_input() {
    let folder = with_inputs();
    // The first reader of shards leaves their index in the cache.
    folder.json("go batches go");
    let before = visible(&folder, "");
    for line in WRITERS.iter().flat_map(|writer| writer.over_input) {
        assert_ne!(folder.run(line).status, 0, "{line}");
        assert!(visible(&folder, "") == before, "{line}");
    }
}

#[test]
fn the_current_folder_is_refused_as_a_store_before_anything_is_written() {
    let folder = Folder::new();
    crate::cells::write_screen(&folder, ["a", "b", "c"], 2);
    std::fs::create_dir(folder.path("empty")).unwrap();
    let inode = || folder.path("empty").metadata().unwrap().ino();
    let before = inode();
    let outcome = folder.run_under("cd empty", "cells prepare ../screen.h5ad --out .");
    assert_eq!(inode(), before, "the folder was replaced: {}", outcome.stderr);
    assert!(outcome.status == 1 && outcome.stderr.contains("current folder"), "{}", outcome.stderr);
}
