//! Arrow streams, as `save_to_disk` writes them, and Arrow files.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};

use super::{Stop, Visit, no_lists_of_integers, no_such_column, null};

const FILE_MAGIC: &[u8; 6] = b"ARROW1";
/// Each message of a stream begins with the first four of these.
const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub(super) fn is_header(head: &[u8]) -> bool {
    head.starts_with(FILE_MAGIC) || head.starts_with(&END_OF_STREAM[..4])
}

pub(super) fn read(file: File, column: &str, visit: Visit<'_>) -> Result<(), Stop> {
    let mut head = [0; FILE_MAGIC.len()];
    file.read_exact_at(&mut head, 0)?;
    if head == *FILE_MAGIC {
        return read_batches(FileReader::try_new(BufReader::new(file), None)?, column, visit);
    }
    // The reader takes a stream that is cut between two batches for a whole one.
    let mut tail = [0; END_OF_STREAM.len()];
    file.read_exact_at(&mut tail, file.metadata()?.len().saturating_sub(8))?;
    if tail != END_OF_STREAM {
        return Err(Stop::Unreadable("the stream is cut short: its end marker is missing".into()));
    }
    read_batches(StreamReader::try_new(BufReader::new(file), None)?, column, visit)
}

fn read_batches(
    batches: impl RecordBatchReader,
    column: &str,
    visit: Visit<'_>,
) -> Result<(), Stop> {
    let schema = batches.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let number = schema.index_of(column).map_err(|_| no_such_column(column, names))?;
    for batch in batches {
        let batch: RecordBatch = batch?;
        for row in rows(batch.column(number)).ok_or_else(|| no_lists_of_integers(column))? {
            let row = row.filter(|row| row.null_count() == 0).ok_or_else(null)?;
            visit(&integers(&row).ok_or_else(|| no_lists_of_integers(column))?)?;
        }
    }
    Ok(())
}

fn rows(lists: &ArrayRef) -> Option<Vec<Option<ArrayRef>>> {
    let plain = || Some(lists.as_list_opt::<i32>()?.iter().collect());
    let large = || Some(lists.as_list_opt::<i64>()?.iter().collect());
    let fixed = || Some(lists.as_fixed_size_list_opt()?.iter().collect());
    plain().or_else(large).or_else(fixed)
}

fn integers(row: &ArrayRef) -> Option<Vec<i64>> {
    fn of<T: ArrowPrimitiveType<Native: TryInto<i64>>>(row: &ArrayRef) -> Option<Vec<i64>> {
        let values = row.as_primitive_opt::<T>()?.values();
        Some(values.iter().map(|&id| id.try_into().unwrap_or(i64::MAX)).collect())
    }
    let kinds = [
        of::<Int32Type>,
        of::<Int64Type>,
        of::<UInt16Type>,
        of::<UInt32Type>,
        of::<Int16Type>,
        of::<UInt64Type>,
        of::<UInt8Type>,
        of::<Int8Type>,
    ];
    kinds.into_iter().find_map(|of| of(row))
}
