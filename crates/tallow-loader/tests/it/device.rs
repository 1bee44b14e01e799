use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use candle_core::{Device, Tensor};
use ndarray::Array1;
use tallow_loader::{Dataset, Error, Loader, Step, ToDevice, Upload};

use crate::config;

#[derive(Clone, Copy)]
enum Fault {
    None,
    Loading,
    Upload,
    Panic,
}

/// Batches of sample numbers. The one that holds sample 7 has the fault.
struct Numbers(Fault, Sender<()>);

struct Batch(Array1<u32>, Fault, Sender<()>);

impl Dataset for Numbers {
    type Batch = Batch;
    type Error = Error;

    fn samples(&self) -> u64 {
        40
    }

    fn fingerprint(&self) -> u64 {
        1
    }

    fn load(&self, step: &Step) -> Result<Batch, Error> {
        let numbers = Array1::from_iter(step.rows().map(|row| row.index as u32));
        match if numbers.iter().any(|&number| number == 7) { self.0 } else { Fault::None } {
            Fault::Loading => Err(Error::Empty),
            fault => Ok(Batch(numbers, fault, self.1.clone())),
        }
    }
}

impl ToDevice for Batch {
    type Tensors = Tensor;

    fn upload(&self, upload: &mut Upload) -> candle_core::Result<Tensor> {
        let _ = self.2.send(());
        match self.1 {
            Fault::Upload => candle_core::bail!("out of memory"),
            Fault::Panic => panic!("planted"),
            _ => upload.array(&self.0),
        }
    }
}

fn loader(fault: Fault) -> Loader<Numbers> {
    Loader::new(Numbers(fault, channel().0), config(4, 0, 1)).unwrap()
}

#[test]
fn the_batches_and_cursors_are_those_of_the_host() {
    let loader = loader(Fault::None);
    let mut plain = loader.epochs(0..2);
    plain.nth(2);
    let mut on_device =
        loader.epochs(0..2).resume(&plain.cursor()).unwrap().on_device(&Device::Cpu).unwrap();
    assert_eq!(on_device.cursor(), plain.cursor());
    while let Some(expected) = plain.next() {
        let batch = on_device.next().unwrap().unwrap();
        assert_eq!(batch.to_vec1::<u32>().unwrap(), expected.unwrap().0.to_vec());
        assert_eq!((batch.host.0.len(), on_device.cursor()), (4, plain.cursor()));
    }
    assert!(on_device.next().is_none() && on_device.next().is_none());
}

#[test]
fn two_batches_are_copied_ahead_and_a_drop_ends_the_thread() {
    let (sender, uploads) = channel();
    let loader = Loader::new(Numbers(Fault::None, sender), config(4, 0, 1)).unwrap();
    let batches = loader.epochs(..).on_device(&Device::Cpu).unwrap();
    for _ in 0..2 {
        uploads.recv_timeout(Duration::from_secs(60)).unwrap();
    }
    assert_eq!(batches.cursor().place(), 0);
    drop((batches, loader));
    assert_eq!(uploads.iter().count(), 0);
}

#[test]
fn a_failure_comes_in_its_turn_and_leaves_the_cursor_at_its_batch() {
    let sound = loader(Fault::None).epoch(0).map(Result::unwrap);
    let before = sound.take_while(|batch| batch.0.iter().all(|&number| number != 7)).count();
    for (fault, message) in [
        (Fault::Loading, "no samples"),
        (Fault::Upload, "did not reach the device: out of memory"),
        (Fault::Panic, "panicked: planted"),
    ] {
        let mut batches = loader(fault).epoch(0).on_device(&Device::Cpu).unwrap();
        assert!(batches.by_ref().take(before).all(|batch| batch.is_ok()));
        let error = batches.next().unwrap().err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
        assert!(batches.next().is_none());
        assert_eq!(batches.cursor().place(), 4 * before as u64);
    }
}

/// On the emulator, a copy that nothing orders before the sum is an error.
#[cfg(feature = "cuda")]
#[test]
fn batches_reach_a_gpu_beside_its_work_whoever_opened_it() {
    let loader = loader(Fault::None);
    let opened = [tallow_cuda::open(0), Device::new_cuda_with_stream(0), Device::new_cuda(0)];
    for device in opened.map(Result::unwrap) {
        let mut sums = Tensor::zeros(4, candle_core::DType::U32, &device).unwrap();
        for batch in loader.epochs(0..2).on_device(&device).unwrap() {
            sums = (sums + &*batch.unwrap()).unwrap();
        }
        assert_eq!(sums.to_vec1::<u32>().unwrap().iter().sum::<u32>(), 2 * (0..40).sum::<u32>());
    }
}
