//! The custom operation that makes a handle depend on an operation's inputs.

use std::sync::Arc;

use candle_core::{
    CpuStorage, CudaStorage, CustomOp3, Layout, MetalStorage, Result, Shape, Tensor,
};

use super::inbox::{Delivery, Moment};
use super::node::Node;
use super::origins::Entry;
use super::pass;
use super::result::empty_beside;

/// What one of a link's arguments stands for.
pub(super) enum Edge {
    /// An input that candle made, or a variable.
    Input,
    /// The handle of the operation that made an input, and which of its outputs that is.
    Producer(Arc<Node>, usize),
    /// The link that holds the inputs before these.
    EarlierLink,
}

pub(super) struct Link {
    node: Arc<Node>,
    edges: Vec<Edge>,
    /// Only the last link of a chain, which is the handle, has one.
    entry: Option<Arc<Entry>>,
}

impl Link {
    pub(super) const EDGES: usize = 3;

    /// An empty tensor that depends on one, two or three arguments.
    pub(super) fn join(
        node: &Arc<Node>,
        arguments: Vec<(Tensor, Edge)>,
        entry: Option<&Arc<Entry>>,
    ) -> Result<Tensor> {
        let (tensors, edges): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let link = Self { node: node.clone(), edges, entry: entry.cloned() };
        // The first argument also fills the positions that have no edge.
        let argument = |position: usize| tensors.get(position).unwrap_or(&tensors[0]);
        tensors[0].apply_op3(argument(1), argument(2), link)
    }
}

impl CustomOp3 for Link {
    fn name(&self) -> &'static str {
        self.node.name
    }

    fn cpu_fwd(
        &self,
        first: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((empty_beside(first)?, 0.into()))
    }

    fn cuda_fwd(
        &self,
        first: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        Ok((empty_beside(first)?, 0.into()))
    }

    fn metal_fwd(
        &self,
        first: &MetalStorage,
        _: &Layout,
        _: &MetalStorage,
        _: &Layout,
        _: &MetalStorage,
        _: &Layout,
    ) -> Result<(MetalStorage, Shape)> {
        Ok((empty_beside(first)?, 0.into()))
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        third: &Tensor,
        link: &Tensor,
        link_gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        if self.entry.is_some() {
            self.node.run_backward(link_gradient)?;
        }
        // candle visits only what it has a gradient for, so handles and links get an empty one.
        let empty = link.detach();
        let moment = Moment::of_making(&empty);
        let arguments = [first, second, third];
        let mut for_candle = [None, None, None];
        // The node gives the last input's gradient first, and candle visits the last link first.
        for (position, edge) in self.edges.iter().enumerate().rev() {
            for_candle[position] = match edge {
                Edge::EarlierLink => Some(empty.clone()),
                Edge::Input => {
                    pass::intercept(arguments[position], self.node.next_input_gradient()?)?
                }
                Edge::Producer(producer, output) => {
                    let gradient = self.node.next_input_gradient()?;
                    producer.inbox.deliver(Delivery { moment, output: *output, gradient });
                    Some(empty.clone())
                }
            };
        }
        Ok(for_candle.into())
    }
}
