//! Arrow streams, as `save_to_disk` writes them, and Arrow files.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::os::unix::fs::FileExt;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, UInt8Type, UInt16Type,
    UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use tallow_files::Room;

use super::columns::{Lists, Rows, Unreadable, Visit, Wanted};

const FILE_MAGIC: &[u8; 6] = b"ARROW1";
/// Each message of a stream begins with the first four of these.
const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
/// A file's footer takes this many, and a stream's schema more.
const LEAST_BYTES: u64 = 10;
/// A batch may be a whole table, so its values are widened to `i64` a few rows at a time.
const ROWS_AT_ONCE: usize = 256;
/// A value takes 8 bytes in a vector that grows by doubling, and as many again as it is written.
const BYTES_PER_VALUE: u64 = 24;

pub(super) fn is_header(head: &[u8]) -> bool {
    head.starts_with(FILE_MAGIC) || head.starts_with(&END_OF_STREAM[..4])
}

pub(super) fn open(file: &File) -> Result<Box<dyn RecordBatchReader + '_>, Unreadable> {
    let length = file.metadata()?.len();
    if length < LEAST_BYTES {
        return Err(Unreadable(format!("it is cut short, at {length} bytes")));
    }
    let mut head = [0; FILE_MAGIC.len()];
    file.read_exact_at(&mut head, 0)?;
    if head == *FILE_MAGIC {
        return Ok(Box::new(FileReader::try_new(BufReader::new(file), None)?));
    }
    // The reader takes a stream that is cut between two batches for a whole one.
    let mut tail = [0; END_OF_STREAM.len()];
    file.read_exact_at(&mut tail, length - END_OF_STREAM.len() as u64)?;
    if tail != END_OF_STREAM {
        return Err(Unreadable("the stream is cut short: its end marker is missing".into()));
    }
    Ok(Box::new(StreamReader::try_new(BufReader::new(file), None)?))
}

pub(super) fn read(file: File, wanted: &Wanted<'_>, visit: Visit<'_>) -> Result<(), Unreadable> {
    let batches = open(&file)?;
    let schema = batches.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let of_ids =
        schema.index_of(wanted.ids).map_err(|_| Unreadable::no_such_column(wanted.ids, names))?;
    let bytes = file.metadata()?.len();
    for batch in batches {
        let batch = batch?;
        let share_read = (&file).stream_position()? as f64 / bytes as f64;
        for first_row in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let part = batch.slice(first_row, ROWS_AT_ONCE.min(batch.num_rows() - first_row));
            let ids = lists(part.column(of_ids), append_integers)?
                .ok_or_else(|| Unreadable::no_lists_of_integers(wanted.ids))?;
            let mut masks = Vec::new();
            for (position, (name, _)) in wanted.masks.iter().enumerate() {
                if let Some(column) = part.column_by_name(name)
                    && let Some(mask) = lists(column, append_numbers)?
                {
                    masks.push((position, mask));
                }
            }
            if !visit(Rows { ids, masks, share_read }) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Appends a row's values. `None` if they are of another type.
type Append = fn(&ArrayRef, &mut Vec<i64>) -> Option<()>;

/// `None` if the column holds no lists that `append` takes.
fn lists(column: &ArrayRef, append: Append) -> Result<Option<Lists>, Unreadable> {
    let rows: Vec<_> = if let Some(plain) = column.as_list_opt::<i32>() {
        plain.iter().collect()
    } else if let Some(large) = column.as_list_opt::<i64>() {
        large.iter().collect()
    } else if let Some(fixed) = column.as_fixed_size_list_opt() {
        fixed.iter().collect()
    } else {
        return Ok(None);
    };
    let values: u64 = rows.iter().flatten().map(|row| row.len() as u64).sum();
    let Some(_room) = Room::claim(values.saturating_mul(BYTES_PER_VALUE)) else {
        let count = rows.len();
        return Err(Unreadable(format!(
            "{count} row(s) hold {values} values, and this process has no memory for them"
        )));
    };
    let mut lists = Lists::default();
    for row in rows {
        match row {
            Some(row) if row.null_count() == 0 => {
                let start = lists.values.len();
                if append(&row, &mut lists.values).is_none() {
                    return Ok(None);
                }
                lists.rows.push(Some(start..lists.values.len()));
            }
            _ => lists.rows.push(None),
        }
    }
    Ok(Some(lists))
}

fn append_integers(row: &ArrayRef, values: &mut Vec<i64>) -> Option<()> {
    fn of<T: ArrowPrimitiveType<Native: TryInto<i64>>>(
        row: &ArrayRef,
        values: &mut Vec<i64>,
    ) -> Option<()> {
        let integers = row.as_primitive_opt::<T>()?.values();
        values.extend(integers.iter().map(|&integer| integer.try_into().unwrap_or(i64::MAX)));
        Some(())
    }
    let types = [
        of::<Int32Type>,
        of::<Int64Type>,
        of::<UInt16Type>,
        of::<UInt32Type>,
        of::<Int16Type>,
        of::<UInt64Type>,
        of::<UInt8Type>,
        of::<Int8Type>,
    ];
    types.into_iter().find_map(|append| append(row, values))
}

fn append_numbers(row: &ArrayRef, values: &mut Vec<i64>) -> Option<()> {
    if let Some(flags) = row.as_boolean_opt() {
        values.extend(flags.values().iter().map(i64::from));
    } else if let Some(weights) = row.as_primitive_opt::<Float32Type>() {
        values.extend(weights.values().iter().map(|&weight| i64::from(weight != 0.0)));
    } else if let Some(weights) = row.as_primitive_opt::<Float64Type>() {
        values.extend(weights.values().iter().map(|&weight| i64::from(weight != 0.0)));
    } else {
        return append_integers(row, values);
    }
    Some(())
}
