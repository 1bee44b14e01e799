use tallow_loader::Rng;
use tallow_tfrecord::{Compression, Example, Reader, Record, SequenceExample, Values};

fn with_records<T>(records: &[Vec<u8>], mut visit: impl FnMut(Record<'_>) -> T) -> Vec<T> {
    let dir = tempfile::tempdir().unwrap();
    let mut reader = Reader::open(crate::write(dir.path(), Compression::None, records)).unwrap();
    records.iter().map(|_| visit(reader.next_record().unwrap().unwrap())).collect()
}

fn ids(record: Record<'_>) -> Result<Vec<u32>, String> {
    let mut ids = Vec::new();
    record.append_ids("a", &mut ids).map(|()| ids).map_err(|error| error.to_string())
}

fn example(name: &str, values: Values) -> Vec<u8> {
    Example::from_iter([(name, values)]).encode()
}

#[test]
fn packed_unpacked_and_merged_lists_give_their_ids() {
    // Example > Features > entry > ("a", Feature > Int64List > 1, 300), by the wire format.
    let packed = b"\x0a\x0e\x0a\x0c\x0a\x01a\x12\x07\x1a\x05\x0a\x03\x01\xac\x02".to_vec();
    let unpacked = b"\x0a\x0e\x0a\x0c\x0a\x01a\x12\x07\x1a\x05\x08\x01\x08\xac\x02".to_vec();
    assert_eq!(example("a", Values::Int64(vec![1, 300])), packed);
    let merged = [example("a", Values::Int64(vec![9])), packed.clone()].concat();
    assert_eq!(with_records(&[packed, unpacked, merged], ids), vec![Ok(vec![1, 300]); 3]);
}

#[test]
fn each_fault_of_a_feature_has_its_own_message() {
    let (records, messages): (Vec<_>, Vec<_>) = [
        (example("b", Values::Int64(vec![1])), "no feature \"a\"; the record has [\"b\"]"),
        (example("a", Values::Float(vec![1.0])), "holds float values"),
        (example("a", Values::Int64(vec![1, -100])), "id -100 at position 1"),
        (example("a", Values::Int64(vec![1 << 32])), "id 4294967296 at position 0"),
        (b"plain text".to_vec(), "not an Example"),
    ]
    .into_iter()
    .unzip();
    for (number, (found, expected)) in
        with_records(&records, ids).into_iter().zip(messages).enumerate()
    {
        let found = found.unwrap_err();
        assert!(
            found.contains(expected) && found.contains(&format!("record {number} ")),
            "{found}"
        );
    }
}

#[test]
fn the_fast_path_agrees_with_prost_on_mutated_examples() {
    let mut rng = Rng::new(&[3]);
    let mutated = |_| {
        let ids = (0..rng.below(70)).map(|_| rng.below(70_000) as i64).collect();
        let mut bytes = Example::from_iter(
            [("a", Values::Int64(ids)), ("c", Values::Unset)].into_iter().take(1 + rng.below(2)),
        )
        .encode();
        for _ in 0..rng.below(3) {
            let at = rng.below(bytes.len());
            bytes[at] ^= 1 << rng.below(8);
        }
        bytes
    };
    let compared = with_records(&(0..5000).map(mutated).collect::<Vec<_>>(), |record| {
        let Ok(mut example) = record.example() else { return false };
        let expected = match example.features.remove("a") {
            Some(Values::Int64(ids)) => ids.into_iter().map(|id| id.try_into().ok()).collect(),
            Some(Values::Unset) => Some(Vec::new()),
            _ => None,
        };
        assert_eq!(ids(record).ok(), expected);
        true
    });
    assert!(compared.iter().filter(|&&compared| compared).count() > 3000);
}

#[test]
fn a_sequence_example_comes_back_as_written() {
    let steps = vec![Values::Float(vec![0.5]), Values::Unset, Values::Float(vec![])];
    let sequence = SequenceExample {
        context: [("name".into(), Values::Bytes(vec![b"x".to_vec(), vec![]]))].into(),
        feature_lists: [("steps".into(), steps)].into(),
    };
    let read = with_records(&[sequence.encode()], |record| record.sequence_example().unwrap());
    assert_eq!(read, [sequence]);
}
