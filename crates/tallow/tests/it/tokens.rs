use serde_json::json;

use crate::Folder;

const PARQUET: &[u8] = include_bytes!("../../../../fixtures/tokens/snappy.parquet");

#[test]
fn converts_lists_and_mixes() {
    let folder = Folder::new();
    folder.write("hub/train-00000.parquet", PARQUET);
    folder.write("hub/validation-00000.parquet", PARQUET);
    folder.fails("tokens convert hub --out data/code", 0, "apart: validation-00000.parquet");
    let converted = folder.json("tokens convert hub --out data/code");
    assert_eq!(
        converted,
        [json!({"tokens": 10, "documents": 7, "dtype": "u16", "loss_tokens": 10})]
    );

    folder.write_ids("data/web.bin", 100..110);
    folder.write("data/meta.pkl", "x");
    folder.fails("tokens info data", 1, "--dtype");
    folder.fails("tokens info data --dtype uint16", 0, "1 file is left out");
    folder.fails("tokens info data/code --dtype u32", 0, "dtype u32 is ignored");
    let expected = [
        json!({"path": "data/code.bin", "format": "megatron", "dtype": "u16", "tokens": 10, "documents": 7}),
        json!({"path": "data/web.bin", "format": "bare", "dtype": "u16", "tokens": 10, "documents": null}),
    ];
    assert_eq!(folder.json("tokens info data --dtype u16"), expected);

    folder.write("job.toml", "[tokens]\ndtype = \"u16\"\nseq_len = 3\nbatch_size = 2");
    let mix =
        "tokens batches data/web.bin=1 data/code=1 --config job.toml --no-shuffle --seq-len 4";
    let first = json!({
        "inputs": [[100, 101, 102, 103], [5, 6, 7, 1]],
        "labels": [[101, 102, 103, 104], [6, 7, 1, 65535]],
        "positions": [[0, 1, 2, 3], [0, 1, 2, 0]],
        "segments": [[1, 1, 1, 1], [1, 1, 1, 2]],
        "sources": [0, 1], "rows": [0, 2], "filler": 0,
    });
    assert_eq!(folder.json(mix)[0], first);
    folder.fails(mix, 0, "data/code: 10 tokens in 2 rows, 0.00% padding, 1 left over; 50.0%");
    folder.fails(&format!("{mix} --split val"), 2, "--validation");

    let packed = "tokens batches data/code --pack fit --seq-len 5 --batch-size 2 --no-shuffle";
    assert_eq!(folder.json(packed)[0]["mask"], json!([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]));
    folder.fails(packed, 0, "16.67% padding");
}

#[test]
fn reads_more_files_than_it_may_open() {
    let folder = Folder::new();
    folder.write_ids("one", 1..9);
    std::fs::create_dir(folder.path("web")).unwrap();
    for file in 0..3000 {
        std::os::unix::fs::symlink(folder.path("one"), folder.path(&format!("web/{file}.bin")))
            .unwrap();
    }
    folder.write("job.toml", "[tokens]\nmap_bytes = 1e9");
    let line = "tokens batches web --dtype u16 --seq-len 15 --config job.toml --json";
    assert_eq!(folder.run_under("ulimit -n 256", line).json().len(), 23_999 / 15 / 32);
}

#[test]
fn a_config_without_the_wanted_table_is_an_error_and_other_tables_are_no_matter() {
    let folder = Folder::new();
    folder.write_ids("a.bin", 1..400);
    let batches = "tokens batches a.bin --dtype u16 --seq-len 4 --config";
    let check = "check tokens --steps 1 --config";
    for (text, cause) in [
        ("[token]\nvalidation = 0.5", "only [token]"),
        ("validation = 0.5", "`validation` outside any table"),
        ("[go]\nseed = 1\n[Tokens]\nvalidation = 0.5", "no table [tokens], only [Tokens], [go]"),
    ] {
        folder.write("job.toml", text);
        folder.fails(&format!("{batches} job.toml"), 1, cause);
        folder.fails(&format!("{check} job.toml"), 1, cause);
    }
    folder.write("job.yaml", "training: {}");
    folder.fails(&format!("{batches} job.yaml"), 1, "put [tokens] in a TOML file");

    folder.write("job.toml", "name = \"a\"\n[tokenizer]\neos = 1\n[tokens]\nvalidation = 0.5");
    let outcome = folder.run(&format!("{batches} job.toml"));
    assert!(outcome.status == 0 && !outcome.stderr.contains("warning"), "{}", outcome.stderr);
}

#[test]
fn converting_a_url_says_to_copy_it_first() {
    // Nothing should be asked. If anything is, it goes here.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let folder = Folder::new();
    let mut command = folder.command("tokens convert s3://data/a.parquet --out out");
    command.env("AWS_ENDPOINT_URL", &address).env("AWS_METADATA_ENDPOINT", &address);
    command.env("AWS_ACCESS_KEY_ID", "id").env("AWS_SECRET_ACCESS_KEY", "secret");
    let outcome = crate::Outcome::of(&mut command);
    assert_eq!(outcome.status, 1);
    assert!(outcome.stderr.contains("copy it to a disk"), "{}", outcome.stderr);
}
