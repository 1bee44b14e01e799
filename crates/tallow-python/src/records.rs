//! TFRecord files.

use std::collections::VecDeque;
use std::path::PathBuf;

use ndarray::IxDyn;
use numpy::{IntoPyArray, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyMapping, PyString, PyTuple};
use tallow_tfrecord::{
    Error, Example, ReadOptions, Reader, Record, SequenceExample, Values, Writer,
};

use crate::arguments::{array, to_numpy};
use crate::background::{Background, interruptible};
use crate::errors::{OrRaise, value_error};
use crate::open::Open;

/// A chunk ends at whichever comes first.
const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_RECORDS: usize = 4096;

type Decode<T> = fn(Record<'_>) -> Result<T, Error>;

/// Reads a chunk of records ahead of the caller.
struct ReadAhead<T> {
    ready: VecDeque<PyResult<T>>,
    next: Option<Background<Chunk<T>>>,
    decode: Decode<T>,
}

struct Chunk<T> {
    items: VecDeque<PyResult<T>>,
    /// `None` at the end, or after damage.
    rest: Option<Reader>,
}

impl<T: Send + 'static> ReadAhead<T> {
    fn open(
        py: Python<'_>,
        path: PathBuf,
        max_record_bytes: Option<u64>,
        decode: Decode<T>,
    ) -> PyResult<Self> {
        let mut options = ReadOptions::default();
        options.max_record_bytes = max_record_bytes.unwrap_or(options.max_record_bytes);
        let reader = interruptible(py, move || Reader::with_options(path, options))?;
        Ok(Self { ready: VecDeque::new(), next: Some(Self::start(reader, decode)?), decode })
    }

    fn start(mut reader: Reader, decode: Decode<T>) -> PyResult<Background<Chunk<T>>> {
        Background::start(move || {
            let mut items = VecDeque::new();
            let mut bytes = 0;
            while bytes < CHUNK_BYTES && items.len() < CHUNK_RECORDS {
                match reader.next_record().or_raise() {
                    Ok(Some(record)) => {
                        bytes += record.data().len();
                        items.push_back(decode(record).or_raise());
                    }
                    end => {
                        items.extend(end.err().map(Err));
                        return Chunk { items, rest: None };
                    }
                }
            }
            Chunk { items, rest: Some(reader) }
        })
    }

    fn next(&mut self, py: Python<'_>) -> PyResult<Option<T>> {
        py.check_signals()?;
        if let Some(next) = self.next.as_mut().filter(|_| self.ready.is_empty()) {
            let Chunk { items, rest } = next.wait(py)?;
            self.ready = items;
            self.next = rest.map(|reader| Self::start(reader, self.decode)).transpose()?;
        }
        self.ready.pop_front().transpose()
    }
}

/// The verified records of a plain, gzip or zlib file, as bytes.
#[pyclass(module = "tallow")]
pub(crate) struct RecordReader(ReadAhead<Vec<u8>>);

#[pymethods]
impl RecordReader {
    #[new]
    #[pyo3(signature = (path, *, max_record_bytes = None))]
    fn new(py: Python<'_>, path: PathBuf, max_record_bytes: Option<u64>) -> PyResult<Self> {
        ReadAhead::open(py, path, max_record_bytes, |record| Ok(record.data().to_vec())).map(Self)
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Vec<u8>>> {
        self.0.next(py)
    }
}

/// The records of a file as `tf.train.Example`s: dicts of int64 arrays, float32 arrays and lists of bytes.
/// A `SequenceExample`'s feature lists are lists of those.
#[pyclass(module = "tallow")]
pub(crate) struct ExampleReader(ReadAhead<SequenceExample>);

#[pymethods]
impl ExampleReader {
    #[new]
    #[pyo3(signature = (path, *, max_record_bytes = None))]
    fn new(py: Python<'_>, path: PathBuf, max_record_bytes: Option<u64>) -> PyResult<Self> {
        ReadAhead::open(py, path, max_record_bytes, |record| record.sequence_example()).map(Self)
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(example) = self.0.next(py)? else { return Ok(None) };
        let dict = PyDict::new(py);
        for (name, values) in example.context {
            dict.set_item(name, feature(py, values)?)?;
        }
        for (name, steps) in example.feature_lists {
            if dict.contains(&name)? {
                return Err(value_error(format!(
                    "{name:?} is both a feature and a feature list; use RecordReader"
                )));
            }
            let steps = steps.into_iter().map(|values| feature(py, values));
            dict.set_item(name, steps.collect::<PyResult<Vec<_>>>()?)?;
        }
        Ok(Some(dict))
    }
}

fn feature(py: Python<'_>, values: Values) -> PyResult<Bound<'_, PyAny>> {
    Ok(match values {
        Values::Int64(numbers) => numbers.into_pyarray(py).into_any(),
        Values::Float(numbers) => numbers.into_pyarray(py).into_any(),
        Values::Bytes(texts) => PyList::new(py, texts)?.into_any(),
        _ => PyList::empty(py).into_any(),
    })
}

/// Writes a file that appears whole on `close`, or not at all.
#[pyclass(module = "tallow", frozen)]
pub(crate) struct RecordWriter(Open<Writer>);

#[pymethods]
impl RecordWriter {
    #[new]
    #[pyo3(signature = (path, *, compression = "none"))]
    fn new(path: PathBuf, compression: &str) -> PyResult<Self> {
        let writer = Writer::create(path, compression.parse().map_err(value_error)?).or_raise()?;
        Ok(Self(Open::new("writer", writer)))
    }

    /// Appends bytes, or a dict as a `tf.train.Example`. Its values are integers, floats, bytes or
    /// texts, alone or in lists or arrays, which are flattened.
    fn write(&self, record: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = record.py();
        let append =
            |data: &[u8]| self.0.without_gil(py, |writer| writer.write(data).or_raise())?;
        if let Ok(bytes) = record.cast::<PyBytes>() {
            return append(bytes.as_bytes());
        }
        let features = record
            .cast::<PyMapping>()
            .map_err(|_| PyTypeError::new_err("a record is bytes or a dict"))?;
        let features: Vec<(String, Bound<'_, PyAny>)> = features.items()?.extract()?;
        let example = features.iter().map(|(name, value)| Ok((name, values(name, value)?)));
        append(&example.collect::<PyResult<Example>>()?.encode())
    }

    /// Puts the file in place.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py, |writer| writer.finish())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// After an exception, nothing is written.
    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: Py<PyAny>,
        _traceback: Py<PyAny>,
    ) -> PyResult<()> {
        if kind.is_none() { self.close(kind.py()) } else { self.0.abandon(kind.py()) }
    }
}

fn values(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Values> {
    if let Some(texts) = texts(value)? {
        // An empty list has no type, and TensorFlow reads a feature without one as any.
        return Ok(if texts.is_empty() { Values::Unset } else { Values::Bytes(texts) });
    }
    let any = to_numpy(value)?;
    let dtype = any.cast::<PyUntypedArray>()?.dtype();
    let refusal = |what| PyTypeError::new_err(format!("the feature {name:?} holds {what}"));
    match char::from(dtype.kind()) {
        'f' => Ok(Values::Float(array::<f32, IxDyn>(name, &any)?.as_slice()?.into())),
        'b' | 'i' => Ok(Values::Int64(array::<i64, IxDyn>(name, &any)?.as_slice()?.into())),
        'U' => values(name, &any.call_method0("ravel")?.call_method0("tolist")?),
        'u' => {
            let signed = |&number: &u64| {
                number
                    .try_into()
                    .map_err(|_| refusal(format!("{number}, which is too large for int64")))
            };
            array::<u64, IxDyn>(name, &any)?
                .as_slice()?
                .iter()
                .map(signed)
                .collect::<PyResult<_>>()
                .map(Values::Int64)
        }
        _ => Err(refusal(format!("{dtype}, not integers, floats or a list of bytes or texts"))),
    }
}

/// NumPy would cut the zeros off the ends of bytes.
fn texts(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<Vec<u8>>>> {
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    if !is_list {
        return Ok(text(value)?.map(|text| vec![text]));
    }
    value.try_iter()?.map(|item| text(&item?)).collect()
}

fn text(value: &Bound<'_, PyAny>) -> PyResult<Option<Vec<u8>>> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(Some(text.to_str()?.into())),
        Err(_) => Ok(value.cast::<PyBytes>().ok().map(|bytes| bytes.as_bytes().into())),
    }
}
