//! A tensor as a pickle describes it.

use std::collections::HashMap;

use super::archive::Slice;
use super::pickle::{Id, Object, Pickle};

/// The types of storage that a chunk's reader takes, with the bytes of an element.
const STORAGES: [(&[u8], u64); 3] =
    [(b"ByteStorage", 1), (b"FloatStorage", 4), (b"DoubleStorage", 8)];

pub(super) struct Tensor {
    /// From its first element to its last.
    pub(super) bytes: Slice,
    pub(super) element_bytes: u64,
    pub(super) shape: Vec<u64>,
    /// In elements.
    pub(super) strides: Vec<u64>,
}

impl Tensor {
    /// From `_rebuild_tensor_v2(storage, offset, shape, strides, …)`, of one or two axes.
    pub(super) fn new(
        pickle: &Pickle<'_>,
        id: Id,
        members: &HashMap<Vec<u8>, Slice>,
    ) -> Result<Self, String> {
        let unknown = "it is not a plain tensor of uint8, float32 or float64";
        let &[storage, offset, shape, strides, ..] = arguments(pickle, id).ok_or(unknown)? else {
            return Err(unknown.into());
        };
        let (key, element_bytes) = storage_of(pickle, storage).ok_or(unknown)?;
        let not_axes = "it does not have one or two axes";
        let shape = for_each_axis(pickle, shape).ok_or(not_axes)?;
        let strides = for_each_axis(pickle, strides).ok_or(not_axes)?;
        if shape.len() != strides.len() {
            return Err(not_axes.into());
        }

        let member = members.get(format!("data/{key}").as_bytes());
        let member = member.ok_or_else(|| format!("its storage {key:.40} is missing"))?;
        let start = pickle.count(offset).ok_or(unknown)?.saturating_mul(element_bytes);
        let end = start.saturating_add(span(&shape, &strides).saturating_mul(element_bytes));
        if end > member.len() {
            return Err(format!("it ends at byte {end} of a storage of {}", member.len()));
        }
        Ok(Self { bytes: member.part(start..end), element_bytes, shape, strides })
    }

    /// An element of a matrix of floats, from this tensor's bytes.
    pub(super) fn float(&self, bytes: &[u8], row: usize, column: usize) -> f64 {
        let element = row as u64 * self.strides[0] + column as u64 * self.strides[1];
        match self.element_bytes {
            4 => f32::from_le_bytes(bytes.as_chunks().0[element as usize]).into(),
            _ => f64::from_le_bytes(bytes.as_chunks().0[element as usize]),
        }
    }
}

/// A tuple of up to two counts.
fn for_each_axis(pickle: &Pickle<'_>, id: Id) -> Option<Vec<u64>> {
    let axes = pickle.sequence(id)?;
    if axes.len() > 2 {
        return None;
    }
    axes.iter().map(|&axis| pickle.count(axis)).collect()
}

/// The arguments of a call to `_rebuild_tensor_v2`.
fn arguments<'a>(pickle: &'a Pickle<'_>, id: Id) -> Option<&'a [Id]> {
    let &Object::Call(function, arguments) = pickle.get(id) else { return None };
    match pickle.get(function) {
        Object::Global(b"torch._utils", b"_rebuild_tensor_v2") => pickle.sequence(arguments),
        _ => None,
    }
}

/// The key and the element's size, from `("storage", type, key, device, count)`.
fn storage_of<'a>(pickle: &Pickle<'a>, id: Id) -> Option<(&'a str, u64)> {
    let &Object::Persistent(id) = pickle.get(id) else { return None };
    let &[_, kind, key, ..] = pickle.sequence(id)? else { return None };
    let &Object::Global(b"torch", kind) = pickle.get(kind) else { return None };
    let &(_, element_bytes) = STORAGES.iter().find(|(name, _)| *name == kind)?;
    let key = pickle.text(key)?;
    (key.len() < 256).then_some((key, element_bytes))
}

/// The elements from the first to the last.
fn span(shape: &[u64], strides: &[u64]) -> u64 {
    if shape.contains(&0) {
        return 0;
    }
    let steps = shape.iter().zip(strides).map(|(side, stride)| (side - 1).saturating_mul(*stride));
    steps.fold(1, u64::saturating_add)
}
