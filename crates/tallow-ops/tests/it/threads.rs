//! candle fixes its number of threads at the first use, so each number gets a process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use candle_core::{DType, Device, Module, Result, Tensor};
use tallow_ops::{
    Attention, Embedding, LayerNorm, Linear, RmsNorm, Rotary, cross_entropies, gelu, joint_norm,
    softmax, swiglu,
};

use crate::{VIEWS, flat, ids, inputs, run_on};

const IN_CHILD: &str = "TALLOW_TEST_PRINT_BITS";

fn every_operation(x: &[Tensor]) -> Result<Tensor> {
    let ids = ids(&[3, 211], |at| at * at % 300);
    let rotary = Rotary::new(24, 211, 1e4, &Device::Cpu)?;
    let h = Embedding::from_weight(x[0].clone()).forward(&ids)?;
    let h = LayerNorm::from_weights(x[1].clone(), Some(x[1].clone()), 1e-5).forward(&h)?;
    let qkv = (Linear::from_weights(x[2].clone(), Some(x[3].clone())).forward(&h)? * 0.1)?;
    let attended = Attention::new(4).causal().with_rotary(rotary.clone()).forward_packed(&qkv)?;
    let h = swiglu(&rotary.forward(&gelu(&attended)?, None)?, &softmax(&h)?)?;
    let (_, h) = RmsNorm::from_weight(x[1].clone(), 1e-5).forward_sum(&h, &attended)?;
    let head = Linear::from_weights(x[0].clone(), None);
    cross_entropies(&head.forward(&h)?, &ids, None)?
        .broadcast_add(&head.cross_entropy(&h, &ids, None)?)
}

fn bits() -> Result<u64> {
    let x = inputs(&[&[300, 96], &[96], &[288, 96], &[288]]);
    let mut tensors = run_on(&Device::Cpu, &x, DType::F32, VIEWS[0], &every_operation)?;
    // Few rows take other kernels, whose tasks are cut by the number of threads.
    for rows in [1, 5, 50] {
        let x = crate::numbers(&[rows, 300], 0).to_dtype(DType::F32)?;
        let weight = crate::numbers(&[1001, 300], 1).to_dtype(DType::F32)?;
        tensors.push(Linear::from_weights((weight / 3.0)?, None).forward(&x)?);
    }
    tensors.push(joint_norm(&Vec::from_iter(&tensors))?);
    let mut hasher = DefaultHasher::new();
    for number in tensors.iter().flat_map(flat) {
        assert!(number.is_finite());
        number.to_bits().hash(&mut hasher);
    }
    Ok(hasher.finish())
}

#[test]
fn any_number_of_threads_gives_the_same_bits() -> Result<()> {
    let line = format!("bits {}", bits()?);
    if std::env::var_os(IN_CHILD).is_some() {
        println!("{line}");
        return Ok(());
    }
    for threads in ["1", "2", "3", "7"] {
        let mut child = Command::new(std::env::current_exe()?);
        child.args(["any_number_of_threads", "--nocapture"]);
        child.envs([(IN_CHILD, "1"), ("CANDLE_NUM_THREADS", threads)]);
        let printed = String::from_utf8(child.output()?.stdout).unwrap();
        assert!(printed.contains(&line), "{threads} threads: {printed}");
    }
    Ok(())
}
