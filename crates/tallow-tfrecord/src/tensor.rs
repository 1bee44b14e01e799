//! Integers that `tf.io.serialize_tensor` wrote: a `TensorProto` within a bytes feature.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
    #[prost(bytes = "vec", tag = "4")]
    content: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    #[prost(message, repeated, tag = "2")]
    sides: Vec<Side>,
}

#[derive(Clone, PartialEq, Message)]
struct Side {
    #[prost(int64, tag = "1")]
    size: i64,
}

/// `None` unless it is a tensor of integers whose content is as long as its shape says.
pub(crate) fn integers(bytes: &[u8]) -> Option<Vec<i64>> {
    let Tensor { dtype, shape, content } = Tensor::decode(bytes).ok()?;
    // The codes are those of TensorFlow's `DataType`. 23 is `uint64`.
    let numbers = match dtype {
        3 => decode_all(&content, |bytes| i32::from_le_bytes(bytes).into()),
        4 => decode_all(&content, |bytes| u8::from_le_bytes(bytes).into()),
        5 => decode_all(&content, |bytes| i16::from_le_bytes(bytes).into()),
        6 => decode_all(&content, |bytes| i8::from_le_bytes(bytes).into()),
        9 | 23 => decode_all(&content, i64::from_le_bytes),
        17 => decode_all(&content, |bytes| u16::from_le_bytes(bytes).into()),
        22 => decode_all(&content, |bytes| u32::from_le_bytes(bytes).into()),
        _ => None,
    }?;
    let count = shape?.sides.iter().try_fold(1i64, |count, side| count.checked_mul(side.size))?;
    (count == numbers.len() as i64).then_some(numbers)
}

fn decode_all<const N: usize>(bytes: &[u8], number: fn([u8; N]) -> i64) -> Option<Vec<i64>> {
    let (whole, rest) = bytes.as_chunks();
    rest.is_empty().then(|| whole.iter().copied().map(number).collect())
}
