//! One column of a Parquet file. The others are not read.

use std::fs::File;

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::{Stop, Visit, no_lists_of_integers, no_such_column, null};

const ROWS_AT_ONCE: usize = 256;

pub(super) fn read(file: File, column: &str, visit: Visit<'_>) -> Result<(), Stop> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let is_wanted = |&leaf: &usize| schema.get_column_root(leaf).name() == column;
    let leaf = match Vec::from_iter((0..schema.num_columns()).filter(is_wanted))[..] {
        [] => {
            let names = schema.root_schema().get_fields().iter().map(|field| field.name());
            return Err(no_such_column(column, names));
        }
        [leaf] if is_list_of_integers(&schema.column(leaf)) => leaf,
        _ => return Err(no_lists_of_integers(column)),
    };
    let descriptor = schema.column(leaf);
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        let rows = match group.get_column_reader(leaf)? {
            ColumnReader::Int32ColumnReader(ids) => read_group(ids, &descriptor, visit)?,
            ColumnReader::Int64ColumnReader(ids) => read_group(ids, &descriptor, visit)?,
            _ => return Err(no_lists_of_integers(column)),
        };
        let stated = group.metadata().num_rows();
        if rows != stated {
            return Err(Stop::Unreadable(format!("a group of {stated} rows holds {rows}")));
        }
    }
    Ok(())
}

/// Dates, decimals and times are stored as integers too. A list's path has at most three parts.
fn is_list_of_integers(column: &ColumnDescriptor) -> bool {
    let is_integer = match column.logical_type_ref() {
        Some(kind) => matches!(kind, LogicalType::Integer { .. }),
        None => column.converted_type() == ConvertedType::NONE || is_old_integer(column),
    };
    is_integer && column.max_rep_level() == 1 && column.path().parts().len() <= 3
}

fn is_old_integer(column: &ColumnDescriptor) -> bool {
    use ConvertedType::{INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64};
    [INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64]
        .contains(&column.converted_type())
}

/// Gives the number of rows.
///
/// Each entry has two levels. A repetition level of 0 begins a row. The definition level is the
/// highest for an id, one below that of the list's elements for an empty list, and else a null.
fn read_group<T: DataType<T: Copy + Into<i64>>>(
    mut reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    visit: Visit<'_>,
) -> Result<i64, Stop> {
    let of_id = column.max_def_level();
    let of_empty_list = of_id - 1 - i16::from(column.self_type().is_optional());
    // An unsigned number is stored as the signed one with the same bits.
    let bits = if column.converted_type() == ConvertedType::UINT_32 { u32::MAX.into() } else { -1 };
    let mut rows = 0;
    loop {
        let mut definitions = Vec::new();
        let mut repetitions = Vec::new();
        let mut values = Vec::new();
        reader.read_records(
            ROWS_AT_ONCE,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if repetitions.is_empty() {
            return Ok(rows);
        }
        let ids: Vec<i64> = values.into_iter().map(|id| id.into() & bits).collect();
        let mut ids = &ids[..];
        let mut definitions = &definitions[..];
        for entries in repetitions.chunk_by(|_, &next| next != 0) {
            let count = match definitions.split_off(..entries.len()).unwrap_or_default() {
                &[level] if level == of_empty_list => 0,
                levels if levels.iter().all(|&level| level == of_id) => entries.len(),
                _ => return Err(null()),
            };
            visit(ids.split_off(..count).ok_or_else(null)?)?;
            rows += 1;
        }
    }
}
